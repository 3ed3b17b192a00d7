//! Turning WebAssembly into native code, in this process or in a child with limits of its own.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasi_preview1_component_adapter_provider as adapters;
use wasmparser::{Parser, Payload};

use crate::LoadError;

/// The largest component accepted. One that holds the Python interpreter has about 25 MiB.
pub const MAX_COMPONENT_BYTES: u64 = 256 << 20;
/// Python takes 20 s of CPU and under 1 GiB.
const COMPILE_TIME: Duration = Duration::from_secs(180);
const COMPILE_MEMORY_BYTES: u64 = 4 << 30;

/// One compile already uses every core; a second keeps a small skill from waiting for a large one.
static COMPILES: Semaphore = Semaphore::const_new(2);

/// Where components are compiled.
#[derive(Clone, Debug, Default)]
pub enum Compiler {
    /// On a thread of this process, with no bound on time or memory.
    #[default]
    InProcess,
    /// In a child process, with both bounded. The command must call [`serve_compile_request`].
    Child {
        /// Usually the running program itself.
        program: PathBuf,
        /// The arguments that make it compile.
        args: Vec<OsString>,
    },
}

impl Compiler {
    pub(crate) async fn compile(&self, wasm: Vec<u8>) -> Result<Vec<u8>, LoadError> {
        let _turn = COMPILES.acquire().await;
        let Self::Child { program, args } = self else {
            let compiling = tokio::task::spawn_blocking(move || precompile(&wasm));
            return compiling.await.map_err(|error| LoadError::Compile(error.to_string()))?;
        };
        let mut child = tokio::process::Command::new(program)
            .args(args)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let finished = async {
            if let Some(mut stdin) = child.stdin.take() {
                // If the child has died, its exit status says more than the broken pipe.
                let _ = stdin.write_all(&wasm).await;
            }
            child.wait_with_output().await
        };
        let too_slow = |_| LoadError::Compile(format!("it took over {} s", COMPILE_TIME.as_secs()));
        let output = tokio::time::timeout(COMPILE_TIME, finished).await.map_err(too_slow)??;
        let reason = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(_) => Err(LoadError::Invalid(reason.trim().into())),
            None => Err(LoadError::Compile(format!(
                "the compiler ended with {}; it may use {} GiB. {}",
                output.status,
                COMPILE_MEMORY_BYTES >> 30,
                reason.trim()
            ))),
        }
    }
}

/// The body of a [`Compiler::Child`]: caps this process's memory, then compiles stdin to stdout.
/// Print an error to stderr and exit with a code other than 0.
pub fn serve_compile_request() -> Result<(), LoadError> {
    let cap = Some(getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(COMPILE_MEMORY_BYTES));
    setrlimit(Resource::Data, Rlimit { current: cap, maximum: cap }).map_err(io::Error::from)?;
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    let mut stdout = io::stdout();
    stdout.write_all(&precompile(&wasm)?)?;
    Ok(stdout.flush()?)
}

fn precompile(wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
    let engine = wasmtime::Engine::new(&crate::engine::config()).map_err(LoadError::invalid)?;
    let component = componentize(wasm)?;
    let lazy = crate::with_lazy_table(&component);
    engine.precompile_component(lazy.as_deref().unwrap_or(&component)).map_err(LoadError::invalid)
}

/// Wraps a WASI preview 1 module as a component. A component is returned as it is.
pub fn componentize(wasm: &[u8]) -> Result<Cow<'_, [u8]>, LoadError> {
    if !Parser::is_core_wasm(wasm) {
        return Ok(wasm.into());
    }
    let adapter = if is_command_module(wasm) {
        adapters::WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER
    } else {
        adapters::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER
    };
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(wasm)
        .and_then(|encoder| encoder.adapter(adapters::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, adapter))
        .and_then(|mut encoder| encoder.encode())
        .map(Cow::Owned)
        .map_err(LoadError::invalid)
}

pub(crate) fn is_command_module(wasm: &[u8]) -> bool {
    Parser::new(0).parse_all(wasm).map_while(Result::ok).any(|payload| match payload {
        Payload::ExportSection(exports) => {
            exports.into_iter().flatten().any(|export| export.name == "_start")
        }
        _ => false,
    })
}
