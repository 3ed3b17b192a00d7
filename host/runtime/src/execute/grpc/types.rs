//! Finding a method and its types, in a descriptor file or by server reflection.

use std::collections::BTreeMap;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_reflection::pb::{v1, v1alpha};
use v1::server_reflection_request::MessageRequest;
use v1::server_reflection_response::MessageResponse;

use crate::source::{Misplaced, at, unknown};

const MAX_FILES: usize = 1000;

/// `wanted` is `Method`, `Service/Method` or `package.Service/Method`.
fn find(pool: &DescriptorPool, wanted: &str) -> Result<MethodDescriptor, String> {
    let methods: Vec<_> = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    let suffix = format!(".{}", wanted.trim_start_matches('/').replace('/', "."));
    match &methods
        .iter()
        .filter(|method| format!(".{}", method.full_name()).ends_with(&suffix))
        .collect::<Vec<_>>()[..]
    {
        [] if wanted.contains(['/', '.']) => {
            let names = Vec::from_iter(
                methods
                    .iter()
                    .map(|method| format!("{}/{}", method.parent_service().full_name(), method.name())),
            );
            Err(unknown("method", wanted, names.iter().map(String::as_str)))
        }
        [] => Err(unknown("method", wanted, methods.iter().map(MethodDescriptor::name))),
        [method] if method.is_client_streaming() || method.is_server_streaming() => {
            Err(format!("`{wanted}` is a streaming method, and only unary ones can be skills"))
        }
        [method] => Ok((*method).clone()),
        several => {
            let names = several
                .iter()
                .map(|method| format!("{}/{}", method.parent_service().full_name(), method.name()));
            Err(format!("`{wanted}` is ambiguous; write one of: {}", Vec::from_iter(names).join(", ")))
        }
    }
}

pub(super) fn from_file(bytes: &[u8], wanted: &str) -> Result<MethodDescriptor, Misplaced> {
    let mut pool = DescriptorPool::global();
    pool.decode_file_descriptor_set(bytes).map_err(|error| {
        at(
            "/implementation/descriptor",
            format_args!("{error}; make the file with `protoc --include_imports --descriptor_set_out`"),
        )
    })?;
    find(&pool, wanted).map_err(|reason| at("/implementation/method", reason))
}

/// The two versions of the protocol differ only in their names.
fn recode<T: Message + Default>(message: &impl Message) -> Result<T, Status> {
    T::decode(&*message.encode_to_vec()).map_err(|error| Status::internal(error.to_string()))
}

async fn ask(
    channel: &Channel,
    headers: &http::HeaderMap,
    question: MessageRequest,
) -> Result<Option<MessageResponse>, Status> {
    fn once<T: Send + 'static>(
        headers: &http::HeaderMap,
        message: T,
    ) -> tonic::Request<impl futures_util::Stream<Item = T> + use<T>> {
        tonic::Request::from_parts(
            MetadataMap::from_headers(headers.clone()),
            Default::default(),
            futures_util::stream::iter([message]),
        )
    }
    let question = v1::ServerReflectionRequest { host: String::new(), message_request: Some(question) };
    let mut client = v1::server_reflection_client::ServerReflectionClient::new(channel.clone());
    let answer = async {
        client.server_reflection_info(once(headers, question.clone())).await?.into_inner().message().await
    };
    let answer = match answer.await {
        Err(status) if status.code() == Code::Unimplemented => {
            let mut client = v1alpha::server_reflection_client::ServerReflectionClient::new(channel.clone());
            let answer = client
                .server_reflection_info(once(headers, recode(&question)?))
                .await?
                .into_inner()
                .message()
                .await?;
            answer.as_ref().map(recode).transpose()?
        }
        answer => answer?,
    };
    Ok(answer.and_then(|answer| answer.message_response))
}

/// The outer error is the server's, and the inner one the manifest's.
pub(super) async fn by_reflection(
    channel: Channel,
    headers: http::HeaderMap,
    wanted: &str,
) -> Result<Result<MethodDescriptor, String>, Status> {
    let services = match ask(&channel, &headers, MessageRequest::ListServices(String::new())).await {
        Ok(Some(MessageResponse::ListServicesResponse(list))) => list.service,
        Err(status) if status.code() != Code::Unimplemented => return Err(status),
        _ => {
            return Ok(Err(
                "the server has no reflection; give the method's types as `descriptor: FILE`".into()
            ));
        }
    };
    let services =
        services.into_iter().map(|service| service.name).filter(|name| !name.starts_with("grpc.reflection."));
    let mut questions: Vec<_> = services.map(MessageRequest::FileContainingSymbol).collect();
    let (mut pool, mut files) = (DescriptorPool::global(), BTreeMap::new());
    for _ in 0..MAX_FILES {
        let Some(question) = questions.pop() else { break };
        if matches!(&question, MessageRequest::FileByFilename(name) if files.contains_key(name)) {
            continue;
        }
        let Some(MessageResponse::FileDescriptorResponse(found)) = ask(&channel, &headers, question).await?
        else {
            continue;
        };
        for bytes in found.file_descriptor_proto {
            let file =
                FileDescriptorProto::decode(&*bytes).map_err(|error| Status::internal(error.to_string()))?;
            if pool.get_file_by_name(file.name()).is_none() && !files.contains_key(file.name()) {
                questions.extend(file.dependency.iter().cloned().map(MessageRequest::FileByFilename));
                files.insert(file.name().to_owned(), file);
            }
        }
    }
    let added = pool
        .add_file_descriptor_protos(files.into_values())
        .map_err(|error| format!("the server's types can't be used: {error}"));
    Ok(added.and_then(|()| find(&pool, wanted)))
}
