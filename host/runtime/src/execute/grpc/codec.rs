//! Protobuf messages whose types are known only at run time.

use prost_reflect::prost::Message;
use prost_reflect::prost::bytes::Buf;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// With the type of the reply, and the secrets to blank out of it.
#[derive(Clone)]
pub(super) struct Dynamic(
    pub(super) MessageDescriptor,
    pub(super) std::sync::Arc<skillcell_sandbox::Network>,
);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        // Blanking keeps every length, and reaches keys and bytes too.
        let clean = self.1.blank(&buffer.copy_to_bytes(buffer.remaining()));
        DynamicMessage::decode(self.0.clone(), &*clean)
            .map(Some)
            .map_err(|error| Status::internal(error.to_string()))
    }
}
