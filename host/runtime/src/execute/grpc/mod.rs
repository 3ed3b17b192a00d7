//! The `grpc` implementation type: one unary call, with JSON on our side.

mod codec;
mod schema;
mod types;

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost_reflect::{DynamicMessage, MethodDescriptor, SerializeOptions};
use serde_json::{Value, json};
use skillcell_sandbox::{Fault, NetworkGrant, Rule, Usage};
use tokio::sync::OnceCell;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};
use tonic::{Code, Status};

use super::{Attempt, Execute};
use crate::config::{Instance, Policy};
use crate::registry::Definition;
use crate::{Error, Implementation, Skill, code};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REFLECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Rpc {
    service: String,
    wanted: String,
    secret: Option<String>,
    method: OnceCell<MethodDescriptor>,
}

fn channel(instance: &Instance, policy: &Policy) -> Result<Channel, Error> {
    let open = || {
        let mut target = instance.url.clone();
        instance.address.into_iter().for_each(|address| _ = target.set_ip_host(address));
        let mut endpoint = Channel::from_shared(target.to_string())?
            .origin(instance.url.as_str().parse()?)
            .connect_timeout(CONNECT_TIMEOUT);
        if instance.url.scheme() == "https" {
            let own = policy.config.network.ca_file.as_ref().map(std::fs::read).transpose()?;
            endpoint = endpoint.tls_config(
                ClientTlsConfig::new()
                    .domain_name(instance.url.host_str().unwrap_or_default().trim_matches(['[', ']']))
                    .with_native_roots()
                    .ca_certificates(own.map(Certificate::from_pem)),
            )?;
        }
        Ok::<_, Box<dyn std::error::Error>>(endpoint.connect_lazy())
    };
    instance
        .channel
        .get_or_init(|| {
            open().map_err(|error| Error::new(code::UNAVAILABLE, format_args!("{}: {error}", instance.url)))
        })
        .clone()
}

fn failure(status: &Status, instance: &Instance, skill: &Definition) -> Error {
    let causes = || std::iter::successors(std::error::Error::source(status), |&cause| cause.source());
    if let Some(cause) = causes().last().filter(|cause| !cause.is::<tonic::TimeoutExpired>()) {
        let is_unsent = causes().any(|cause| cause.is::<tonic::ConnectError>());
        return Error {
            is_unsent,
            is_cut_off: !is_unsent,
            ..Error::new(code::UNAVAILABLE, format_args!("{}: {cause}", instance.url))
        };
    }
    let words = format!("{:?}", status.code());
    let name = String::from_iter(words.char_indices().flat_map(|(at, letter)| {
        (at > 0 && letter.is_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_uppercase()])
    }));
    let message = instance.network.scrub(status.message());
    let first_word = message.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next();
    let declared = || skill.manifest.error_codes.iter().map(|declared| &declared.code);
    let declared = declared()
        .find(|code| first_word == Some(code))
        .or(declared().find(|code| code.strip_prefix("BUSI_") == Some(&name)));
    let ours = match status.code() {
        Code::InvalidArgument | Code::OutOfRange => code::INVALID_INPUT,
        Code::DeadlineExceeded => code::UPSTREAM_TIMEOUT,
        Code::Unavailable | Code::Aborted => code::UNAVAILABLE,
        Code::ResourceExhausted => code::RATE_LIMITED,
        Code::PermissionDenied | Code::Unauthenticated => code::PERMISSION_DENIED,
        _ => code::FAILED,
    };
    Error {
        details: Some(json!({"status": name}).into()),
        is_cut_off: matches!(status.code(), Code::Unavailable | Code::Cancelled),
        ..Error::new(
            declared.cloned().unwrap_or(ours.into()),
            format_args!("the server answered {name}: {message}"),
        )
    }
}

impl Rpc {
    /// `descriptor` is the content of the manifest's file of that name.
    pub(crate) fn new(
        implementation: &Implementation,
        descriptor: Option<&[u8]>,
    ) -> Result<Self, crate::source::Misplaced> {
        let (service, wanted) = (
            implementation.service.clone().unwrap_or_default(),
            implementation.method.clone().unwrap_or_default(),
        );
        let method = descriptor.map(|bytes| types::from_file(bytes, &wanted)).transpose()?;
        Ok(Self { service, wanted, secret: implementation.auth.clone(), method: OnceCell::new_with(method) })
    }

    /// The method's name and its `idempotency_level`, once its types are known.
    pub(crate) fn level(&self) -> Option<(&str, i32)> {
        let method = self.method.get()?;
        Some((
            method.full_name(),
            method
                .method_descriptor_proto()
                .options
                .as_ref()
                .and_then(|options| options.idempotency_level)
                .unwrap_or(0),
        ))
    }

    pub(crate) fn schemas(&self) -> Option<Value> {
        self.method.get().map(|method| json!({"input": schema::of(&method.input(), true), "output": schema::of(&method.output(), false)}))
    }

    /// The secret, under the same rules as for HTTP.
    async fn credentials(
        &self,
        instance: &Instance,
        granted: &NetworkGrant,
    ) -> Result<http::HeaderMap, Error> {
        let mut rule = Rule::new(instance.url.as_str(), &["POST"]).map_err(Error::failed)?;
        rule.secret.clone_from(&self.secret);
        let grant = NetworkGrant {
            network: instance.network.clone(),
            rules: vec![rule],
            accepts_named_hosts: false,
            secrets: granted.secrets.clone(),
        };
        let denied = |denial: crate::Denial| {
            Error::new(code::PERMISSION_DENIED, format_args!("{} was denied", denial.target))
                .with_hint(denial.hint)
        };
        grant.credentials(&instance.url).await.map_err(denied)
    }

    /// Asks the server for the method's types, unless they are known.
    pub(crate) async fn reflect(
        &self,
        definition: &Definition,
        policy: &Policy,
    ) -> Result<&MethodDescriptor, Error> {
        let ask = || async {
            let chain = [definition.link()];
            let (service, grants) =
                (policy.service(&self.service, &chain)?, policy.grants(definition, &chain));
            let asking = service.try_each(true, async |instance| {
                let headers = self.credentials(&instance, &grants.network).await?;
                let found = types::by_reflection(channel(&instance, policy)?, headers, &self.wanted).await;
                let method = found.map_err(|status| failure(&status, &instance, definition))?;
                method.map_err(|reason| {
                    Error::new(code::LOAD_FAILED, definition.problem("/implementation/method", reason))
                })
            });
            let late = |_| {
                Error::new(
                    code::UPSTREAM_TIMEOUT,
                    format_args!("the service `{}` did not describe itself in time", self.service),
                )
            };
            tokio::time::timeout(REFLECTION_TIMEOUT, asking).await.map_err(late)?
        };
        self.method.get_or_try_init(ask).await
    }

    async fn send(
        &self,
        instance: Arc<Instance>,
        message: &DynamicMessage,
        method: &MethodDescriptor,
        attempt: &Attempt<'_>,
    ) -> Result<Value, Error> {
        let (frame, skill): (_, &Skill) = (attempt.frame, &attempt.frame.skill);
        let mut headers = self.credentials(&instance, &frame.grants().network).await?;
        headers.extend(frame.headers(true));
        let mut request = tonic::Request::from_parts(
            MetadataMap::from_headers(headers),
            Default::default(),
            message.clone(),
        );
        request.set_timeout(frame.deadline.saturating_duration_since(Instant::now()));
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name())
            .parse()
            .map_err(Error::failed)?;
        // A reply that is merely too large is left for the pipeline to refuse, with its hint.
        let most =
            attempt.limits.output_bytes.max(32 << 20).saturating_mul(2).try_into().unwrap_or(usize::MAX);
        let mut client =
            tonic::client::Grpc::new(channel(&instance, &skill.policy)?).max_decoding_message_size(most);
        let reply = async {
            client.ready().await.map_err(|error| Status::from_error(error.into()))?;
            client.unary(request, path, codec::Dynamic(method.output(), instance.network.clone())).await
        };
        let reply = reply.await.map_err(|status| match status.code() {
            Code::DeadlineExceeded | Code::Cancelled
                if Instant::now() + Duration::from_millis(5) >= frame.deadline =>
            {
                Error::from_fault(Fault::Timeout, skill)
            }
            _ => failure(&status, &instance, &skill.definition),
        })?;
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .skip_default_fields(false)
            .stringify_64_bit_integers(false);
        reply
            .get_ref()
            .serialize_with_options(serde_json::value::Serializer, &options)
            .map_err(|error| Error::new(code::INVALID_OUTPUT, error))
    }
}

#[async_trait::async_trait]
impl Execute for Rpc {
    async fn execute(&self, input: &Value, attempt: Attempt<'_>) -> (Result<Value, Error>, Usage) {
        let frame = attempt.frame;
        let call = async {
            let service = frame.service(&self.service)?;
            let method = self.reflect(&frame.skill.definition, &frame.skill.policy).await?;
            let message = DynamicMessage::deserialize(method.input(), input);
            let message = message.map_err(|error| {
                Error::new(
                    code::INVALID_INPUT,
                    format_args!("the input is not a {}: {error}", method.input().full_name()),
                )
            })?;
            service
                .try_each(frame.skill.is_idempotent(), |instance| {
                    self.send(instance, &message, method, &attempt)
                })
                .await
        };
        (frame.within_deadline(call).await.flatten(), Usage::default())
    }
}
