//! `GET /metrics`. It serves text that is ready, on a thread that no pass ever waits for.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Shared;

const MOST_CLIENTS: usize = 32;
const LONGEST_VISIT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 16 * 1024;

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut clients: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; trying again at once would only spin.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        // The oldest makes room, so that slow clients can't shut out a real one.
        if let Some(oldest) = (clients.len() == MOST_CLIENTS).then(|| clients.pop_front()).flatten()
        {
            oldest.abort();
        }
        clients.push_back(tokio::spawn(visit(stream, Arc::clone(&shared))));
        tokio::task::yield_now().await;
    }
}

async fn visit(stream: TcpStream, shared: Arc<Shared>) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &shared))));
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(LONGEST_REQUEST);
    // A client's faults are its own.
    let _ =
        tokio::time::timeout(LONGEST_VISIT, server.serve_connection(TokioIo::new(stream), service))
            .await;
}

fn answer(request: &Request<Incoming>, shared: &Shared) -> Response<Full<Bytes>> {
    let (status, body) = match (request.uri().path(), request.method()) {
        ("/metrics", &Method::GET | &Method::HEAD) => (StatusCode::OK, shared.metrics()),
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
