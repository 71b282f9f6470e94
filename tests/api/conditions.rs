//! Conditional requests, gzipped bodies, and a stream that resumes.

use std::io::Write;

use billet_fixtures::Fixture;

use crate::server::{BY_HEAT, BY_LOAD, Server};

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn if_none_match_lets_a_put_create_and_not_overwrite() {
    let server = Server::start("");
    let creating = server.with("if-none-match", "*");
    let mirror = "allocations: [{workload: x, node: idle, requests: {cpu: 1}}]";
    for (path, body) in [
        ("workloads/w", b"{}".to_vec()),
        ("nodes/n", b"{}".to_vec()),
        ("policies/p", BY_LOAD.into()),
        ("policies/p/shadow", BY_HEAT.into()),
        ("plugins/mine", Fixture::default().build()),
        ("sources/s/allocations", mirror.into()),
    ] {
        creating.ok(&format!("PUT /v1/{path}"), &body);
        creating.send(&format!("PUT /v1/{path}"), &body).is(412, "it exists");
        creating.send(&format!("DELETE /v1/{path}"), "").is(412, "it exists");
    }
    creating.send("PUT /v1/links", "links: []").is(412, "it exists");

    let tag = server.send("GET /v1/nodes/n", "").header("etag").to_owned();
    let cordon = |tags: &str| {
        server.with("if-none-match", tags).send("PATCH /v1/nodes/n", "eligible: false")
    };
    cordon(&format!("\"0\", W/{tag}")).is(412, "it exists");
    cordon("\"0\"").is(200, "");
}

#[test]
fn every_line_of_if_match_counts_and_only_whole_strong_tags() {
    let server = Server::start("");
    let tag = server.send("PUT /v1/workloads/w", "{}").header("etag").to_owned();
    for wrong in [format!("W/{tag}"), tag.replacen('"', "\"0,", 1), String::new()] {
        server
            .with("if-match", &wrong)
            .send("PUT /v1/workloads/w", "count: 2")
            .is(412, "ETag is now");
    }
    server.with("if-match", "\"0\"").with("if-match", &tag).ok("PUT /v1/workloads/w", "count: 2");
}

#[test]
fn a_read_gets_304_only_if_the_reply_cannot_have_changed() {
    let server = Server::start("");
    let tag = server.send("PUT /v1/nodes/n", "{}").header("etag").to_owned();
    let knowing = server.with("if-none-match", &tag);
    for path in ["nodes/n", "nodes", "fleet", "links"] {
        let reply = knowing.send(&format!("GET /v1/{path}"), "").is(304, "");
        assert_eq!((reply.header("etag"), reply.text.as_str()), (tag.as_str(), ""));
    }
    server.ok("POST /v1/metrics", "samples: [{node: n, metrics: {temp: 55}}]");
    knowing.send("GET /v1/nodes/n", "").is(200, "55");
    server.with("if-match", &tag).get("/v1/nodes/n");
    server.with("if-match", "\"0\"").send("GET /v1/nodes/n", "").is(412, "ETag is now");
    server.with("if-none-match", "*").send("GET /v1/nodes/gone", "").is(404, "");
}

#[test]
fn any_body_may_be_gzipped_within_its_limit() {
    let server = Server::start("");
    let zipping = server.with("content-encoding", "GZIP");
    let in_two_members = [gzip("count"), gzip(": 3")].concat();
    zipping.ok("PUT /v1/workloads/w", &in_two_members);
    assert_eq!(server.get("/v1/workloads/w")["count"], 3);
    zipping.ok("POST /v1/metrics?node=cold", gzip("DCGM_FI_DEV_GPU_TEMP 61"));
    zipping.ok("PUT /v1/plugins/mine", gzip(Fixture::default().build()));
    zipping.ok("POST /v1/restore?force", gzip(server.send("GET /v1/backup", "").text));

    let revision = server.revision();
    let whole = gzip("count: 4");
    for bad in [&whole[..whole.len() - 1], &whole[..5], b"count: 4"] {
        zipping.send("PUT /v1/workloads/w", bad).is(400, "cannot unzip");
    }
    let over_the_limit = gzip(vec![b' '; 1 << 20]).repeat(33);
    zipping.send("PUT /v1/workloads/w", over_the_limit).is(413, "over the limit");
    server.send("PUT /v1/workloads/w", &whole).is(400, "Content-Encoding: gzip");
    let refusal = server.with("content-encoding", "br").send("PUT /v1/workloads/w", "{}");
    assert_eq!(refusal.is(415, "\"br\"").header("accept-encoding"), "gzip");
    assert_eq!(server.revision(), revision);
}

#[test]
fn a_stream_that_reconnects_before_its_first_event_misses_nothing() {
    let server = Server::start("");
    let opening = server.stream("/v1/events").take_while(|line| !line.is_empty());
    let last_id = opening.filter_map(|line| Some(line.strip_prefix("id: ")?.to_owned())).last();
    server.ok("PUT /v1/workloads/meanwhile", "{}");
    let resuming = server.with("last-event-id", &last_id.expect("the stream opens with an id"));
    resuming.send("GET /v1/events?follow=false", "").is(200, "meanwhile");
}
