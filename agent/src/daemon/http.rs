//! `GET /metrics`. It serves text that is ready, on a thread that no pass ever waits for.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use datum_providers::Failure;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::publisher::Publisher;

const MAX_CLIENTS: usize = 32;
const LONGEST_VISIT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 16 * 1024;

pub(super) struct Server {
    runtime: Handle,
    publisher: Arc<Publisher>,
    listening: Option<(SocketAddr, JoinHandle<()>)>,
}

impl Server {
    pub(super) fn new(runtime: Handle, publisher: Arc<Publisher>) -> Self {
        Self { runtime, publisher, listening: None }
    }

    /// Serves the metrics at this address, unless they are served there already.
    pub(super) fn listen(&mut self, address: Option<SocketAddr>) -> Result<(), Failure> {
        if self.listening.as_ref().map(|(current, _)| *current) == address {
            return Ok(());
        }
        if let Some((_, task)) = self.listening.take() {
            task.abort();
            // The new address may share the old one's port, which is free only once this has ended.
            let _ = self.runtime.block_on(task);
        }
        let Some(address) = address else { return Ok(()) };
        let listener = self.runtime.block_on(TcpListener::bind(address)).map_err(|error| {
            Failure::io(format!("serve metrics on {address}"), error)
                .help("change `metrics.listen`, or free the port")
        })?;
        let task = self.runtime.spawn(serve(listener, Arc::clone(&self.publisher)));
        self.listening = Some((address, task));
        Ok(())
    }
}

async fn serve(listener: TcpListener, publisher: Arc<Publisher>) {
    let mut clients: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; trying again at once would only spin.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        // The oldest makes room, so that slow clients can't shut out a real one.
        if let Some(oldest) = (clients.len() == MAX_CLIENTS).then(|| clients.pop_front()).flatten()
        {
            oldest.abort();
        }
        clients.push_back(tokio::spawn(visit(stream, Arc::clone(&publisher))));
        tokio::task::yield_now().await;
    }
}

async fn visit(stream: TcpStream, publisher: Arc<Publisher>) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &publisher))));
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(LONGEST_REQUEST);
    // A broken connection affects only that client, so its error is ignored.
    let _ =
        tokio::time::timeout(LONGEST_VISIT, server.serve_connection(TokioIo::new(stream), service))
            .await;
}

fn answer(request: &Request<Incoming>, publisher: &Publisher) -> Response<Full<Bytes>> {
    let (status, body) = match (request.uri().path(), request.method()) {
        ("/metrics", &Method::GET | &Method::HEAD) => (StatusCode::OK, publisher.page()),
        ("/metrics", _) => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
        _ => (StatusCode::NOT_FOUND, "see /metrics\n".into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
