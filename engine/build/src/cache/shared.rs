//! The same lookup on a server, and uploads to it.

use super::{Cache, KEPT_LISTS, List};
use crate::remote::RemoteClient;
use graph_cache::store::Store;
use graph_cache::{Digest, encode};
use graph_exec::{Access, Hit, States, Trace};
use graph_remote::{Remote, Unavailable};

impl Cache<'_> {
    fn server(&self) -> Option<&RemoteClient> {
        self.remote.filter(|client| client.is_up())
    }

    /// The traces that the server's lists for a command have now.
    fn traces_on_server<'s>(
        &'s self,
        client: &'s RemoteClient,
        command: &Digest,
        states: &'s mut States<'_>,
    ) -> impl Iterator<Item = Trace> {
        let lists = client.wait(lists_on(client.remote(), command));
        lists.into_iter().take(KEPT_LISTS).filter_map(move |list| {
            let fetch = |name: &Digest| {
                self.host_list(name)
                    .or_else(|| postcard::from_bytes(&client.host_list(name)?).ok())
            };
            self.trace_of(&list, states, fetch)
        })
    }

    /// As [`Self::find`], and then the store has the result too. Its contents come only if it
    /// `downloads` them.
    pub(crate) fn find_on_server(
        &self,
        command: &Digest,
        states: &mut States<'_>,
        downloads: bool,
    ) -> Option<Hit> {
        let client = self.server()?;
        let hit = self
            .traces_on_server(client, command, states)
            .find_map(|trace| {
                let mut entry = client.wait(client.remote().get(&trace.key(command))).ok()?;
                downloads
                    .then(|| client.wait(client.remote().download_all(&mut entry)))
                    .transpose()
                    .ok()?;
                Some(Hit { trace, entry })
            })?;
        self.store
            .record(&hit.entry)
            .and_then(|()| self.add(command, &hit.trace))
            .ok()?;
        (!self.store.read_only()).then_some(hit)
    }

    /// Under `--remote-write`, uploads a stored result. One that is not `fresh` may be there already.
    pub(crate) fn share(&self, command: &Digest, trace: &Trace, fresh: bool) {
        let Some(client) = self
            .server()
            .filter(|it| it.writes && graph_process::landlock_is_enforced())
        else {
            return;
        };
        let (remote, store, command) = (client.remote().clone(), self.store.clone(), *command);
        let (key, list, host) = (trace.key(&command), List::of(trace), trace.host.clone());
        if self.uploaded.lock().insert(host.list) {
            let (remote, accesses) = (
                remote.clone(),
                Vec::from_iter(host.accesses.iter().map(|it| &it.0)),
            );
            let note = encode(&accesses);
            client.in_background(async move { remote.put_note(&host.list, note).await });
        }
        client.in_background(async move {
            if fresh || remote.get(&key).await.is_err() {
                remote
                    .put(store.get(&key).ok_or(Unavailable::Missing)?)
                    .await?;
            }
            match List::put_first(vec![list], &remote.note(&command).await.unwrap_or_default()) {
                Some(note) => remote.put_note(&command, note).await,
                None => Ok(()),
            }
        });
    }

    /// The protocol removes nothing, so the lists that lead to a result are taken away instead.
    pub(super) fn forget_on_server(&self, command: &Digest, states: &mut States<'_>) {
        if let Some(client) = self.server().filter(|it| it.writes)
            && self
                .traces_on_server(client, command, states)
                .any(|it| client.wait(client.remote().get(&it.key(command))).is_ok())
        {
            _ = client.wait(
                client
                    .remote()
                    .put_note(command, encode(&Vec::<List>::new())),
            );
        }
    }
}

async fn lists_on(remote: &Remote, command: &Digest) -> Vec<List> {
    postcard::from_bytes(&remote.note(command).await.unwrap_or_default()).unwrap_or_default()
}

/// Brings a command's lists and one of its results from the server, without asking if they apply.
pub(super) async fn fetch_ahead(
    remote: &Remote,
    store: &Store,
    command: Digest,
    key: Digest,
) -> Option<()> {
    let result = async {
        let mut entry = remote.get(&key).await.ok()?;
        remote.download_all(&mut entry).await.ok()?;
        store.record(&entry).ok()
    };
    let lists = async {
        let lists = lists_on(remote, &command).await;
        for list in lists
            .iter()
            .take(KEPT_LISTS)
            .filter(|it| store.note(&it.host).is_none())
        {
            let note = remote.note(&list.host).await.ok()?;
            postcard::from_bytes::<Vec<Access>>(&note).ok()?;
            store.put_note(&list.host, &note).ok()?;
        }
        store
            .put_note(
                &command,
                &List::put_first(lists, &store.note(&command).unwrap_or_default())?,
            )
            .ok()
    };
    let (result, lists) = tokio::join!(result, lists);
    result.and(lists)
}
