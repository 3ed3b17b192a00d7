//! Who is calling: from a bearer token to a caller, and what that caller may say about itself.

use std::collections::HashMap;
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use skillcell::{Caller, Catalog, Context, Error, Problem, Request, read_secret};

use crate::rate::Bucket;

/// The caller that `SKILLCELL_TOKEN` stands for.
const DEFAULT_CALLER: &str = "default";

/// The holder of one token.
#[derive(Clone, Default)]
pub(crate) struct Identity {
    pub(crate) caller: Caller,
    pub(crate) is_admin: bool,
    /// Whether its MCP client's user may approve its writes.
    pub(crate) approves: bool,
    is_trusted: bool,
    rate: Option<NonZeroU32>,
    bucket: Arc<Bucket>,
    /// Its context when it states none.
    usual_context: OnceLock<Option<Arc<Context>>>,
}

impl Identity {
    /// The admin token's holder, and whoever starts `skillcell mcp`.
    pub(crate) fn operator() -> Self {
        Self { is_admin: true, approves: true, is_trusted: true, ..Self::default() }
    }

    pub(crate) fn owns(&self, job: &skillcell::Job) -> bool {
        self.is_admin || job.caller == self.caller.name
    }

    /// Counts a call against its rate, and starts the request. `template` has the last word on the context.
    pub(crate) fn request(&self, template: &Request, stated: Option<Context>) -> Result<Request, Error> {
        if let Some(Err(wait)) = self.rate.map(|rate| self.bucket.take(rate, Instant::now())) {
            let mut error =
                Error::new(crate::code::RATE_LIMITED, "this token has used up its calls for the moment");
            error.retry_after_ms = Some(wait.as_millis() as u32 + 1);
            return Err(error);
        }
        let mut request = template.clone();
        request.caller = self.caller.clone();
        request.context = match stated {
            Some(stated) => self.context(template, stated)?,
            None => self
                .usual_context
                .get_or_init(|| self.context(template, Context::new()).ok().flatten())
                .clone(),
        };
        Ok(request)
    }

    fn context(&self, template: &Request, mut context: Context) -> Result<Option<Arc<Context>>, Error> {
        let name = &self.caller.name;
        if !self.is_trusted && context.get("user_id").is_some_and(|stated| stated != name) {
            let error =
                Error::new(skillcell::code::PERMISSION_DENIED, "this token may not state a `user_id`");
            return Err(
                error.with_hint("use a named token with `trusted_context: true` in the config".to_owned())
            );
        }
        if !self.is_admin {
            context.entry("user_id").or_insert_with(|| name.as_str().into());
        }
        context.extend(template.context.as_deref().cloned().unwrap_or_default());
        Ok((!context.is_empty()).then(|| context.into()))
    }
}

/// Looking a token up by its hash takes the same time however much of it is right.
type Table = HashMap<[u8; 32], Arc<Identity>>;

fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// The daemon's two own tokens, and those that the config names.
pub struct Tokens {
    own: Table,
    /// Where the own tokens are kept, unless the environment gives them.
    pub files: Vec<PathBuf>,
    /// The config's tokens, and the catalogue whose config that is.
    named: RwLock<(Weak<Catalog>, Table)>,
}

/// Reads the token in `file`, or makes it. Of two daemons that start together, one wins and both use its token.
fn stored(file: &Path) -> Result<String, String> {
    let create = || -> io::Result<()> {
        let dir = file.parent().unwrap_or(file);
        std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
            .create(dir)?;
        let draft = tempfile::NamedTempFile::new_in(dir)?;
        std::fs::write(&draft, skillcell::new_secret_id() + &skillcell::new_secret_id() + "\n")?;
        draft
            .persist_noclobber(file)
            .map(drop)
            .or_else(|error| if file.exists() { Ok(()) } else { Err(error.error) })
    };
    if !file.exists() {
        create().map_err(|error| format!("{}: {error}", file.display()))?;
    }
    read_secret(None, Some(file))
}

fn not_empty(token: String) -> Result<String, String> {
    if token.is_empty() { Err("it is empty".into()) } else { Ok(token) }
}

impl Tokens {
    /// Takes `SKILLCELL_TOKEN` and `SKILLCELL_ADMIN_TOKEN`, or else `token` and `admin_token` in `dir`,
    /// which it makes on the first start. Fails if one of the config's tokens can't be used.
    pub fn open_ambient(dir: &Path, catalog: &Arc<Catalog>) -> Result<Self, Problem> {
        let default =
            Identity { caller: Caller { name: DEFAULT_CALLER.into(), skills: None }, ..Identity::default() };
        let (mut own, mut files) = (Table::new(), Vec::new());
        for (variable, file, identity) in [
            ("SKILLCELL_TOKEN", "token", default),
            ("SKILLCELL_ADMIN_TOKEN", "admin_token", Identity::operator()),
        ] {
            let token = read_secret(Some(variable), None)
                .or_else(|_| stored(&dir.join(file)).inspect(|_| files.push(dir.join(file))));
            let token = token
                .and_then(not_empty)
                .map_err(|reason| Problem::new(format_args!("{variable} can't be used: {reason}")))?;
            if own.insert(hash(&token), identity.into()).is_some() {
                return Err(Problem::new("SKILLCELL_TOKEN and SKILLCELL_ADMIN_TOKEN must differ"));
            }
        }
        let tokens = Self { own, files, named: RwLock::default() };
        tokens.refresh(catalog).into_iter().next().map_or(Ok(tokens), Err)
    }

    /// Reads the config's tokens. One that can't be used is left out.
    fn refresh(&self, catalog: &Arc<Catalog>) -> Vec<Problem> {
        let (config, mut named) = (catalog.config(), self.named.write());
        let (mut table, mut problems) = (Table::new(), Vec::new());
        for (name, token) in &config.tokens {
            // A reload does not refill anyone's bucket.
            let bucket = named
                .1
                .values()
                .find(|old| old.caller.name == *name)
                .map(|old| old.bucket.clone())
                .unwrap_or_default();
            let caller = Caller { name: name.clone(), skills: token.skills.as_deref().map(Into::into) };
            let identity = Identity {
                caller,
                approves: token.approves,
                is_trusted: token.trusted_context,
                rate: token.calls_per_minute,
                bucket,
                ..Identity::default()
            };
            let added = read_secret(token.env.as_deref(), token.file.as_deref())
                .and_then(not_empty)
                .and_then(|value| match hash(&value) {
                    _ if name.is_empty() || name == DEFAULT_CALLER => Err("its name is reserved".into()),
                    key if self.own.contains_key(&key) || table.contains_key(&key) => {
                        Err("another token has the same value".into())
                    }
                    key => Ok(table.insert(key, identity.into())),
                });
            problems.extend(added.err().map(|reason| {
                config.source.problem_at(
                    &format!("/tokens/{name}"),
                    format_args!("the token `{name}` can't be used: {reason}"),
                )
            }));
        }
        *named = (Arc::downgrade(catalog), table);
        problems
    }

    pub(crate) fn identify(
        &self,
        token: &str,
        catalog: impl FnOnce() -> Arc<Catalog>,
    ) -> Option<Arc<Identity>> {
        let key = hash(token);
        self.own.get(&key).cloned().or_else(|| {
            let catalog = catalog();
            if !std::ptr::eq(self.named.read().0.as_ptr(), Arc::as_ptr(&catalog)) {
                self.refresh(&catalog).iter().for_each(|problem| tracing::warn!("{problem}"));
            }
            self.named.read().1.get(&key).cloned()
        })
    }
}
