//! Requests to etcd, through the JSON gateway of its v3 API.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::printable;
use datum_providers::{Failure, Secret, http};
use serde_json::{Value, json};

use crate::settings::LockSettings;

/// The agent repairs nothing while it waits for etcd, so each request gets only this long.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Etcd<'a> {
    settings: &'a LockSettings,
    client: ureq::Agent,
    token: OnceCell<String>,
    /// The position of the address that answered last.
    favourite: Cell<usize>,
}

impl<'a> Etcd<'a> {
    /// Reads the TLS files, and sends nothing yet.
    pub(super) fn new(settings: &'a LockSettings) -> Result<Self, Failure> {
        let read = |path: &Option<PathBuf>| {
            let read = |it| std::fs::read(it).map_err(|error| Failure::io_at("read", it, error));
            path.as_ref().map(read).transpose()
        };
        let (ca, certificate) = (read(&settings.ca)?, read(&settings.certificate)?);
        let key = settings.key.as_deref().map(Secret::read).transpose()?;
        let identity = certificate.as_deref().zip(key.as_ref().map(Secret::line));
        let client = http::direct_client(TIMEOUT, ca.as_deref(), identity)
            .map_err(|failure| failure.help("check the files that `maintenance.lock` names"))?;
        Ok(Self { settings, client, token: OnceCell::new(), favourite: Cell::new(0) })
    }

    /// After a failure the request may still have had its effect, so it must be safe to repeat.
    pub(super) fn call(&self, method: &str, request: &Value) -> Result<Value, Failure> {
        if let (Some(user), Some(file), None) =
            (&self.settings.user, &self.settings.password_file, self.token.get())
        {
            let password = Secret::read(file)?;
            let login = json!({"name": user, "password": String::from_utf8_lossy(password.line())});
            let answer = self.ask_any("auth/authenticate", &login)?;
            self.token.get_or_init(|| answer["token"].as_str().unwrap_or_default().into());
        }
        self.ask_any(method, request)
    }

    fn ask_any(&self, method: &str, request: &Value) -> Result<Value, Failure> {
        let addresses = &self.settings.etcd;
        let in_turn = addresses.iter().enumerate().cycle().skip(self.favourite.get());
        let mut faults = Vec::new();
        for (position, address) in in_turn.take(addresses.len()) {
            match self.ask(&format!("{address}/v3/{method}"), request) {
                Ok(answer) => {
                    self.favourite.set(position);
                    return Ok(answer);
                }
                Err(fault) => faults.push(format!("{address}: {:.200}", printable(&fault))),
            }
        }
        Err(Failure::new(format!("can't use etcd at {}", faults.join("; ")))
            .help("check that etcd is running, and the settings under `maintenance.lock`"))
    }

    fn ask(&self, url: &str, request: &Value) -> Result<Value, String> {
        let mut post = self.client.post(url).content_type("application/json");
        if let Some(token) = self.token.get() {
            post = post.header("Authorization", token);
        }
        let mut response = post.send(request.to_string()).map_err(|it| it.to_string())?;
        let body = response.body_mut().read_to_vec().map_err(|it| it.to_string())?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        match (response.status(), answer["message"].as_str()) {
            // Any other server's `{}` would pass for a group without holders.
            (status, _) if status.is_success() && answer["header"].is_object() => Ok(answer),
            (_, Some(message)) => Err(message.into()),
            (status, None) => {
                Err(format!("it answered {status}: {}", String::from_utf8_lossy(&body).trim()))
            }
        }
    }
}
