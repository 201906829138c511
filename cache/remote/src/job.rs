//! A command for a worker, as the API's `Action`.

use crate::{BlobSource, RemoteInput, Sha, api, tree};
use bazel_remote_apis::google::protobuf;
use prost::Message;
use std::collections::BTreeMap;
use std::time::Duration;

/// A command, and all that a worker needs to run it. The maps keep the order that the API demands.
#[derive(Clone, Default)]
pub struct RemoteJob {
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// By path from the input root.
    pub inputs: BTreeMap<String, RemoteInput>,
    pub working_folder: String,
    /// A folder that the worker keeps in the storage, from the working folder.
    pub output: Option<String>,
    pub platform: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    /// Whether the server may remember a success.
    pub remember: bool,
    /// Whether a remembered success will do.
    pub reuse: bool,
}

impl RemoteJob {
    /// The digest of its `Action`, and every blob that it names.
    pub(crate) fn describe(&self, lacks_output_paths: bool) -> (Sha, Vec<(Sha, BlobSource)>) {
        let properties = self.platform.clone().into_iter();
        let properties = properties.map(|(name, value)| api::platform::Property { name, value });
        let platform = Some(api::Platform {
            properties: properties.collect(),
        });
        let variables = self.env.clone().into_iter();
        let variables =
            variables.map(|(name, value)| api::command::EnvironmentVariable { name, value });
        let outputs = |wanted: bool| self.output.iter().filter(|_| wanted).cloned().collect();
        #[allow(
            deprecated,
            reason = "older servers read the platform and the outputs here"
        )]
        let command = api::Command {
            arguments: self.arguments.clone(),
            environment_variables: variables.collect(),
            working_directory: self.working_folder.clone(),
            output_paths: outputs(!lacks_output_paths),
            output_directories: outputs(lacks_output_paths),
            platform: platform.clone(),
            ..Default::default()
        };
        let (root, mut blobs) = tree::build(&self.inputs);
        let command = BlobSource::bytes(command.encode_to_vec());
        let action = api::Action {
            command_digest: Some(command.0.api()),
            input_root_digest: Some(root.api()),
            timeout: self.timeout.map(|timeout| protobuf::Duration {
                seconds: timeout.as_secs() as i64,
                nanos: timeout.subsec_nanos() as i32,
            }),
            do_not_cache: !self.remember,
            platform,
            ..Default::default()
        };
        let action = BlobSource::bytes(action.encode_to_vec());
        let digest = action.0;
        blobs.extend([command, action]);
        (digest, blobs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[allow(deprecated)]
    async fn a_server_of_version_2_0_is_asked_for_the_output_in_its_own_way() {
        let job = RemoteJob {
            output: Some("out".into()),
            ..RemoteJob::default()
        };
        for (is_old, counts) in [(true, (0, 1)), (false, (1, 0))] {
            // After the empty root.
            let (_, command) = &job.describe(is_old).1[1];
            let bytes = command.read(std::io::read_to_string).await.unwrap();
            let command = api::Command::decode(bytes.as_bytes()).unwrap();
            assert_eq!(
                (command.output_paths.len(), command.output_directories.len()),
                counts
            );
        }
    }
}
