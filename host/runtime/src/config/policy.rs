//! The operator's decisions, opened and checked: what each chain of skills is granted.
//!
//! This is the one place where ambient authority (paths, variables, secrets) enters.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_sandbox::{
    Access, GrantedDir, Grants, HostPattern, Mask, Mount, Network, NetworkGrant, NetworkOptions, Placement,
    Rule, Secret, SecretUse,
};

use super::{Approval, Config, DirGrant, Home, SecretConfig, Service, read_secret};
use crate::builder::Setup;
use crate::registry::{Definition, Origin};
use crate::source::{Misplaced, at, child};
use crate::{Error, Problem, is_valid_name};

const SCRIPTS_WRITE: &str = "a script can write only to /tmp, whose files come back in its result";

struct OpenDir {
    dir: Arc<GrantedDir>,
    path: PathBuf,
    access: Access,
    skills: Option<Vec<String>>,
}

/// One skill of a call chain, as far as grants care.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub(crate) name: &'a str,
    pub(crate) origin: Origin,
}

pub(crate) struct Policy {
    pub(crate) config: Config,
    /// Tells this policy from any other.
    pub(crate) id: u64,
    /// The folders that could not be granted. The rest is in force without them.
    pub(crate) problems: Vec<Problem>,
    flag_dirs: BTreeMap<String, OpenDir>,
    config_dirs: BTreeMap<String, OpenDir>,
    masks: Vec<(PathBuf, Mask)>,
    pub(crate) network: Arc<Network>,
    /// Without the config's hosts, for skills from a folder that nobody named.
    flag_network: Arc<Network>,
    secrets: BTreeMap<String, SecretUse>,
    pub(crate) callbacks: Arc<NetworkGrant>,
    services: BTreeMap<String, Service>,
    is_offline: bool,
}

/// Whether every link may have what the config gives to `list` under `key`, or else how to get it.
pub(crate) fn admits(chain: &[Link], list: Option<&Vec<String>>, key: &str) -> Result<(), String> {
    if let Some(stranger) = chain.iter().find(|link| link.origin == Origin::Unnamed) {
        return Err(format!(
            "`{}` is in a folder that nobody named, so it gets nothing from the config; pass `--skills ./skills`",
            stranger.name
        ));
    }
    // A plan has no name, and is only its caller's way of making several calls.
    let unlisted = list.and_then(|list| {
        chain.iter().find(|link| !link.name.is_empty() && !list.iter().any(|name| name == link.name))
    });
    unlisted.map_or(Ok(()), |link| Err(format!("add `{}` to `{key}.skills` in the config", link.name)))
}

fn patterns(list: &[String], pointer: &str) -> Result<Vec<HostPattern>, Misplaced> {
    list.iter()
        .enumerate()
        .map(|(index, host)| host.parse().map_err(|error| at(child(pointer, index), error)))
        .collect()
}

/// A secret that can't be read stops only the skills that need it.
fn open_secret(name: &str, secret: &SecretConfig) -> Result<SecretUse, Misplaced> {
    let pointer = child("/secrets", name);
    if secret.env.is_some() == secret.file.is_some() {
        return Err(at(pointer, "give either `env` or `file`"));
    }
    let placement = match (&secret.header, &secret.query) {
        (None, None) => Placement::Bearer,
        (Some(header), None) => {
            Placement::Header(header.parse().map_err(|error| at(child(&pointer, "header"), error))?)
        }
        (None, Some(query)) => Placement::Query(query.clone()),
        (Some(_), Some(_)) => return Err(at(pointer, "give `header` or `query`, not both")),
    };
    let hosts = patterns(&secret.hosts, &child(&pointer, "hosts"))?;
    let value = read_secret(secret.env.as_deref(), secret.file.as_deref());
    let opened = value.and_then(|value| Ok(Arc::new(Secret::new(&value, placement, hosts)?)));
    Ok(opened.map_err(|reason| format!("the secret `{name}` can't be used: {reason}")))
}

fn masks(setup: &Setup, config: &Config, tmp_root: &Path) -> Vec<(PathBuf, Mask)> {
    // The user's own home is masked also for a host that does not use it.
    let homes: Vec<_> =
        [setup.home.clone(), Home::of_user(), Home::platform()].into_iter().flatten().collect();
    let configs = || setup.protected.iter().chain([config]);
    let own = homes.iter().flat_map(Home::folders).chain(&setup.cache_dir).chain(&setup.config_file);
    let hidden = own
        .chain(configs().flat_map(Config::secret_files))
        .cloned()
        .chain([tmp_root.into()])
        .map(|path| (path, Mask::Hidden));
    let code = setup
        .skills_dirs
        .iter()
        .chain(configs().flat_map(|config| &config.skills))
        .chain(&setup.unnamed_dir)
        .chain(&setup.python);
    hidden
        .chain(
            code.chain(&config.network.ca_file)
                .chain(&config.registry.public_key)
                .map(|path| (path.clone(), Mask::ReadOnly)),
        )
        .collect()
}

impl Policy {
    pub(crate) fn open_ambient(setup: &Setup, config: Config, tmp_root: &Path) -> Result<Self, Problem> {
        let masks = masks(setup, &config, tmp_root);
        let in_config = |fault| config.source.locate(fault);
        let real = |grant: &DirGrant| grant.path.canonicalize().unwrap_or_else(|_| grant.path.clone());
        let read_only = setup
            .dirs
            .values()
            .chain(config.dirs.values())
            .filter(|grant| grant.access == Some(Access::Read));
        let read_only: Vec<_> = read_only.map(real).collect();
        let open = |name: &String, grant: &DirGrant| {
            if !is_valid_name(name) || name == "tmp" {
                return Err(format!("`{name}` can't name a folder; use a word such as `workspace`"));
            }
            let path = real(grant);
            // A read-only grant must not be writable through one that contains it.
            let inner = read_only.iter().filter(|inner| **inner != path && inner.starts_with(&path));
            let masks: Vec<_> =
                inner.map(|inner| (inner.clone(), Mask::ReadOnly)).chain(masks.iter().cloned()).collect();
            let dir = GrantedDir::open_ambient(&path, &masks);
            let dir = dir
                .map_err(|error| format!("{} can't be granted as `{name}`: {error}", grant.path.display()))?;
            let access = grant.access.unwrap_or(Access::Write);
            Ok((name.clone(), OpenDir { dir: dir.into(), path, access, skills: grant.skills.clone() }))
        };
        let mut problems = Vec::new();
        let flag_dirs = setup
            .dirs
            .iter()
            .filter_map(|(name, grant)| {
                open(name, grant).map_err(|reason| problems.push(Problem::new(reason))).ok()
            })
            .collect();
        let config_dirs = config.dirs.iter().filter(|(name, _)| !setup.dirs.contains_key(*name));
        let config_dirs = config_dirs.filter_map(|(name, grant)| {
            open(name, grant)
                .map_err(|reason| problems.push(in_config(at(child("/dirs", name), reason))))
                .ok()
        });
        let config_dirs = config_dirs.collect();

        let secrets =
            config.secrets.iter().map(|(name, secret)| Ok((name.clone(), open_secret(name, secret)?)));
        let secrets: BTreeMap<_, _> = secrets.collect::<Result<_, _>>().map_err(in_config)?;
        let flag_hosts = patterns(&setup.allow_net, "").map_err(|fault| Problem::new(fault.message))?;
        let config_hosts = patterns(&config.network.allow, "/network/allow").map_err(in_config)?;
        let network = |allow| open_network(setup, &config, &secrets, allow).map_err(in_config);
        let callbacks = config.callbacks.iter().enumerate();
        let callbacks = callbacks.map(|(index, url)| {
            Rule::new(url, &["POST"]).map_err(|error| at(child("/callbacks", index), error))
        });
        let rules: Vec<_> = callbacks.collect::<Result<_, _>>().map_err(in_config)?;
        let callback_network = network(rules.iter().map(|rule| rule.host.clone()).collect())?;
        let for_services = network(Vec::new())?;
        let services = config
            .services
            .iter()
            .map(|(name, service)| Ok((name.clone(), Service::new(name, service, for_services.clone())?)));
        let services = services.collect::<Result<_, _>>().map_err(in_config)?;
        Ok(Self {
            services,
            is_offline: setup.stand_in.is_some(),
            callbacks: Arc::new(NetworkGrant { network: callback_network, rules, ..Default::default() }),
            network: network([&flag_hosts[..], &config_hosts].concat())?,
            flag_network: network(flag_hosts)?,
            id: fastrand::u64(..),
            problems,
            flag_dirs,
            config_dirs,
            masks,
            secrets,
            config,
        })
    }

    /// Opens an Agent Skills folder for its own scripts.
    pub(crate) fn open_ambient_own_dir(&self, path: &Path) -> Result<Arc<GrantedDir>, String> {
        // The folder may itself lie in a hidden one, such as a skills folder in the home.
        let real = path.canonicalize().map_err(|error| error.to_string())?;
        let inside = |masked: &PathBuf| masked.canonicalize().is_ok_and(|masked| masked.starts_with(&real));
        let masks: Vec<_> = self.masks.iter().filter(|(masked, _)| inside(masked)).cloned().collect();
        GrantedDir::open_ambient(&real, &masks).map(Arc::new).map_err(|error| error.to_string())
    }

    /// The host path behind a folder's name.
    pub(crate) fn dir_path(&self, name: &str) -> Option<&Path> {
        self.flag_dirs.get(name).or(self.config_dirs.get(name)).map(|open| &*open.path)
    }

    /// A skill that nobody named can be restricted by the config, but gains nothing from it.
    pub(crate) fn approval(&self, skill: Link) -> Option<Approval> {
        let rule = self.config.approvals.get(skill.name).copied();
        rule.filter(|rule| skill.origin != Origin::Unnamed || *rule != Approval::Allow)
    }

    pub(crate) fn service(&self, name: &str, chain: &[Link]) -> Result<&Service, Error> {
        if self.is_offline {
            return Err(Error::failed(
                "a test case can't call a gRPC server, as it has no way to give the reply",
            ));
        }
        let missing = || {
            let nearest = crate::did_you_mean(name, self.services.keys().map(String::as_str))
                .map(|nearest| format!(", or {nearest}"));
            format!(
                "add `services: {{{name}: \"http://HOST:PORT\"}}` to the config{}",
                nearest.unwrap_or_default()
            )
        };
        let service = admits(chain, None, "").and_then(|()| self.services.get(name).ok_or_else(missing));
        let granted = service.and_then(|service| {
            admits(chain, service.config.skills.as_ref(), &format!("services.{name}")).map(|()| service)
        });
        granted.map_err(|hint| {
            Error::new(crate::code::PERMISSION_DENIED, format_args!("the service `{name}` is not granted"))
                .with_hint(hint)
        })
    }

    /// What `skill` gets at the end of `chain`, which includes it. A restriction must hold for every link.
    pub(crate) fn grants(&self, skill: &Definition, chain: &[Link]) -> Grants {
        let admits = |list, key: String| admits(chain, list, &key);
        let mount = |(name, asked): (&String, &Access)| {
            let open = match (self.flag_dirs.get(name), self.config_dirs.get(name)) {
                (Some(open), _) => Ok(open),
                (None, Some(open)) => admits(open.skills.as_ref(), format!("dirs.{name}")).map(|()| open),
                (None, None) => Err(format!("pass `--dir {name}=PATH`")),
            };
            let read_only = match (asked, &open) {
                _ if skill.instructions().is_some() => Some(SCRIPTS_WRITE.into()),
                (Access::Read, _) => {
                    Some(format!("set `{name}: write` in `permissions.dirs` in the manifest"))
                }
                (_, Ok(OpenDir { access: Access::Read, .. })) => {
                    Some(format!("`{name}` is granted for reading; give it `access: write` in the config"))
                }
                _ => None,
            };
            Mount { name: name.clone(), granted: open.map(|open| open.dir.clone()), read_only }
        };
        let mut mounts: Vec<_> = skill.manifest.permissions.dirs.iter().map(mount).collect();
        mounts.extend(skill.instructions().map(|folder| Mount {
            name: "skill".into(),
            granted: self.open_ambient_own_dir(folder.path()),
            read_only: Some(SCRIPTS_WRITE.into()),
        }));

        let secret = |name: &String| match self.config.secrets.get(name) {
            Some(secret) => admits(Some(&secret.skills), format!("secrets.{name}"))
                .and_then(|()| self.secrets[name].clone()),
            None => Err(format!(
                "add `secrets: {{{name}: {{env: VARIABLE, hosts: [HOST], skills: [{}]}}}}` to the config",
                skill.manifest.name
            )),
        };
        let rules = skill.checked.rules.clone();
        let secrets = rules
            .iter()
            .flat_map(|rule| &rule.secret)
            .chain(&skill.manifest.implementation.auth)
            .map(|name| (name.clone(), secret(name)))
            .collect();
        let named = admits(None, String::new()).is_ok();
        let network = if named { &self.network } else { &self.flag_network }.clone();
        let config =
            self.config.config.get(&skill.manifest.name).filter(|_| named).cloned().unwrap_or_default();
        Grants {
            mounts,
            network: Arc::new(NetworkGrant { network, rules, accepts_named_hosts: named, secrets }),
            config,
        }
    }
}

fn open_network(
    setup: &Setup,
    config: &Config,
    secrets: &BTreeMap<String, SecretUse>,
    allow: Vec<HostPattern>,
) -> Result<Arc<Network>, Misplaced> {
    let settings = &config.network;
    let read = |path: &PathBuf| {
        std::fs::read(path)
            .map_err(|error| at("/network/ca_file", format_args!("{}: {error}", path.display())))
    };
    let proxy = |url: &String| {
        url.parse()
            .ok()
            .filter(url::Url::has_host)
            .ok_or_else(|| at("/network/proxy", "write the proxy as http://HOST:PORT"))
    };
    let options = NetworkOptions {
        allow,
        proxy: settings.proxy.as_ref().map(proxy).transpose()?,
        no_proxy: patterns(&settings.no_proxy, "/network/no_proxy")?,
        extra_roots: settings.ca_file.as_ref().map(read).transpose()?,
        secrets: secrets.values().flatten().cloned().collect(),
        stand_in: setup.stand_in.clone(),
    };
    Network::new(options).map(Arc::new).map_err(|reason| at("/network", reason))
}
