//! What a cell takes from the world: time, chance, replies and files. It is noted as a call runs, and can be played back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng, TryRng};
use serde::{Deserialize, Serialize};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use crate::Journal;

const MAX_READINGS: usize = 1000;
const MAX_NAMES: usize = 200;
const MAX_REPLY_BYTES: usize = 256 << 10;

/// One request, and what came of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    /// The method, the path and the query.
    pub request: String,
    /// The hash of the request's body.
    pub sent: Option<String>,
    /// None if there was no response.
    pub status: Option<u16>,
    /// The response's headers, without cookies.
    pub headers: Vec<(String, String)>,
    /// Its body, or why there was none. Each character stands for one byte if `is_binary`.
    pub body: String,
    /// Whether the body was not UTF-8.
    pub is_binary: bool,
    #[serde(skip)]
    bytes: Vec<u8>,
}

/// All that one cell took. Secrets have been scrubbed from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tape {
    /// What hash tables are seeded with.
    pub salt: u64,
    /// The seed of its random numbers in hex, if it drew any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<String>,
    /// Each reading of the wall clock, and of the monotonic one, in ns.
    #[serde(skip_serializing_if = "is_unread")]
    pub clocks: [VecDeque<u64>; 2],
    /// Its requests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<Exchange>,
    /// Their hosts.
    #[serde(skip)]
    pub hosts: BTreeSet<String>,
    /// Each granted path that it used, with its size and time of change as it first found them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Whether there was more than is kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    #[serde(skip)]
    reply_bytes: usize,
}

fn is_unread(clocks: &[VecDeque<u64>; 2]) -> bool {
    clocks.iter().all(VecDeque::is_empty)
}

impl Tape {
    pub(crate) fn is_blank(&self) -> bool {
        self.seed.is_none() && is_unread(&self.clocks) && self.http.is_empty()
    }

    pub(crate) fn wants_file(&mut self, path: &str) -> bool {
        let is_new = !self.files.contains_key(path);
        self.is_cut |= is_new && self.files.len() >= MAX_NAMES;
        is_new && self.files.len() < MAX_NAMES
    }

    /// Notes a request as it is made. Returns its number, unless the tape is full.
    pub(crate) fn start_exchange(&mut self, host: &str, request: &str, sent: String) -> Option<usize> {
        self.hosts.extend((self.hosts.len() < MAX_NAMES).then(|| host.into()));
        self.has_room(request.len() + 100).then(|| {
            self.http.push(Exchange {
                request: request.into(),
                sent: Some(sent),
                body: "the call ended first".into(),
                ..Exchange::default()
            });
            self.http.len() - 1
        })
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.reply_bytes += bytes;
        self.is_cut |= self.reply_bytes > MAX_REPLY_BYTES;
        self.reply_bytes <= MAX_REPLY_BYTES
    }

    pub(crate) fn answer(&mut self, number: usize, head: Result<(u16, &http::HeaderMap), String>) {
        let size = head.as_ref().map_or(0, |(_, headers)| {
            headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
        });
        let has_room = self.has_room(size);
        let Some(exchange) = self.http.get_mut(number) else { return };
        match head {
            Ok((status, headers)) => {
                let kept = headers.iter().filter(|(name, _)| has_room && *name != http::header::SET_COOKIE);
                exchange.headers = kept
                    .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_ref()).into()))
                    .collect();
                exchange.status = Some(status);
            }
            Err(reason) => exchange.body = reason,
        }
    }

    pub(crate) fn add_to_body(&mut self, number: usize, chunk: &[u8]) {
        if self.has_room(chunk.len())
            && let Some(exchange) = self.http.get_mut(number)
        {
            exchange.bytes.extend_from_slice(chunk);
        }
    }

    pub(crate) fn finish(mut self) -> Self {
        for exchange in self.http.iter_mut().filter(|exchange| exchange.status.is_some()) {
            exchange.body = String::from_utf8(std::mem::take(&mut exchange.bytes)).unwrap_or_else(|error| {
                exchange.is_binary = true;
                error.as_bytes().iter().copied().map(char::from).collect()
            });
        }
        self
    }

    /// Takes the reply to `request`: its own, or else the next one for the same path.
    pub(crate) fn play(&mut self, request: &str) -> Result<http::Response<Vec<u8>>, String> {
        let path = |request: &str| request.split('?').next().unwrap_or_default().to_owned();
        let own = self.http.iter().position(|exchange| exchange.request == request);
        let found =
            own.or_else(|| self.http.iter().position(|exchange| path(&exchange.request) == path(request)));
        let Exchange { status, headers, body, is_binary, .. } =
            self.http.remove(found.ok_or_else(|| format!("the trace has no reply to {}", path(request)))?);
        let Some(status) = status else { return Err(body) };
        let head = headers.into_iter().filter(|(name, _)| name != "content-length");
        let head = head
            .fold(http::Response::builder().status(status), |head, (name, value)| head.header(name, value));
        head.body(if is_binary { body.chars().map(|letter| letter as u8).collect() } else { body.into() })
            .map_err(|error| error.to_string())
    }
}

const WALL: usize = 0;
const MONOTONIC: usize = 1;

struct Clock {
    journal: Journal,
    start: Instant,
}

impl Clock {
    fn read(&self, which: usize, real: Duration) -> u64 {
        self.journal.with_tapes(|tape, played| {
            let now = match played.map(|played| &mut played.clocks[which]) {
                Some(readings) if readings.len() > 1 => readings.pop_front().unwrap_or_default(),
                // Past the last reading, time goes on from there.
                Some(last) if !last.is_empty() => {
                    let now = last[0];
                    last[0] += 1_000_000;
                    now
                }
                _ => real.as_nanos() as u64,
            };
            let has_room = tape.clocks[which].len() < MAX_READINGS;
            tape.clocks[which].extend(has_room.then_some(now));
            tape.is_cut |= !has_room;
            now
        })
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.read(WALL, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.read(MONOTONIC, self.start.elapsed())
    }
}

/// A cryptographic generator, seeded on first use.
struct Chance {
    journal: Journal,
    /// Keeps a cell's two generators apart. The insecure one's numbers say nothing of the other's.
    stream: u8,
    generator: Option<Box<StdRng>>,
}

impl Chance {
    fn generator(&mut self) -> &mut StdRng {
        self.generator.get_or_insert_with(|| {
            let seed = self.journal.with_tapes(|tape, played| {
                let new = || {
                    played
                        .and_then(|played| played.seed.take())
                        .unwrap_or_else(|| hex::encode(rand::random::<[u8; 32]>()))
                };
                format!("{} {}", tape.seed.get_or_insert_with(new), self.stream)
            });
            StdRng::from_seed(<sha2::Sha256 as sha2::Digest>::digest(seed).into()).into()
        })
    }
}

impl TryRng for Chance {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.generator().next_u32())
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.generator().next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.generator().try_fill_bytes(bytes)
    }
}

/// Gives a cell clocks and random numbers that go through its journal.
pub(crate) fn attach(wasi: &mut WasiCtxBuilder, journal: &Journal) {
    let salt = journal.with_tapes(|tape, played| {
        // 53 bits, which any reader of JSON keeps.
        tape.salt = played.map_or_else(|| rand::random::<u64>() >> 11, |played| played.salt);
        tape.salt
    });
    let start = Instant::now();
    let (clock, chance) = (
        || Clock { journal: journal.clone(), start },
        |stream| Chance { journal: journal.clone(), stream, generator: None },
    );
    wasi.wall_clock(clock()).monotonic_clock(clock()).secure_random(chance(0)).insecure_random(chance(1));
    wasi.insecure_random_seed(u128::from(salt) << 64 | u128::from(!salt));
}
