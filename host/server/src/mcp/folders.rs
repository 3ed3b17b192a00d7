//! Agent Skills folders through MCP's skills extension, and their files as resources.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::ErrorData;
use rmcp::model::{Resource, ResourceContents, Skill, SkillResource, SkillResources};
use skillcell::{Caller, Catalog, Instructions};

use super::{Answer, Context, Handler};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/');

/// The folders that one caller may use.
pub(super) struct Folders(Arc<Catalog>, Caller);

impl Handler {
    /// Runs `read` on a thread that may wait for the disk.
    pub(super) async fn in_folders<T: Send + 'static>(
        &self,
        context: &Context,
        read: impl FnOnce(Folders) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let folders = Folders(self.server.host.catalog(), self.identity(context)?.caller.clone());
        tokio::task::spawn_blocking(|| read(folders))
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
    }
}

fn uri(skill: &str, file: &str) -> String {
    format!("skill://{skill}/{}", utf8_percent_encode(file, ESCAPED))
}

/// None if the folder breaks the extension's rules, which are stricter than a loader's. It is still a tool.
fn describe(name: &str, folder: &Instructions) -> Option<Skill> {
    let files = folder
        .files()
        .into_iter()
        .filter_map(|file| Some(SkillResource::from_bytes(uri(name, &file), &folder.read(&file).ok()?)));
    let front_matter = serde_json::from_value(folder.front_matter().clone()).ok()?;
    Some(Skill::new(uri(name, "SKILL.md"), front_matter, SkillResources::Files(files.collect())))
        .filter(|skill| skill.validate().is_ok())
}

fn not_found(uri: &str) -> ErrorData {
    ErrorData::resource_not_found("there is no such skill or file", Some(serde_json::json!({"uri": uri})))
}

impl Folders {
    fn all(&self) -> impl Iterator<Item = (&str, &Instructions)> {
        self.0.skills_for(&self.1).filter_map(|skill| Some((skill.name(), skill.instructions()?)))
    }

    pub(super) fn skills(&self) -> Vec<Skill> {
        self.all().filter_map(|(name, folder)| describe(name, folder)).collect()
    }

    pub(super) fn skill(&self, wanted: &str) -> Answer<Skill> {
        self.all()
            .find(|(name, _)| uri(name, "SKILL.md") == wanted)
            .and_then(|(name, folder)| describe(name, folder))
            .ok_or_else(|| not_found(wanted))
    }

    pub(super) fn resources(&self) -> Vec<Resource> {
        self.all()
            .map(|(name, folder)| {
                let description = folder.front_matter()["description"].as_str().unwrap_or_default();
                Resource::new(uri(name, "SKILL.md"), name)
                    .with_mime_type("text/markdown")
                    .with_description(description)
            })
            .collect()
    }

    pub(super) fn read(&self, wanted: &str) -> Answer<ResourceContents> {
        let (name, folder) = self
            .all()
            .find(|(name, _)| wanted.starts_with(&uri(name, "")))
            .ok_or_else(|| not_found(wanted))?;
        let file = folder
            .files()
            .into_iter()
            .find(|file| uri(name, file) == wanted)
            .ok_or_else(|| not_found(wanted))?;
        Ok(match String::from_utf8(folder.read(&file).map_err(super::protocol_error)?) {
            Ok(text) => ResourceContents::text(text, wanted).with_mime_type(if file.ends_with(".md") {
                "text/markdown"
            } else {
                "text/plain"
            }),
            Err(binary) => ResourceContents::blob(BASE64_STANDARD.encode(binary.as_bytes()), wanted),
        })
    }
}
