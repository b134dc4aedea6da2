"""Events, as a receiver of our own on loopback gets them from a real service."""

import json
import threading
import time
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.monitoring.site import KEY, OTHER_KEY, Site
from tests.running import Service, eventually
from tests.service.records import metric
from unbraid_client import Refused
from unbraid_store import outbox
from unbraid_store.connection import connect
from unbraid_store.webhooks import WebhookRefused, check_url, parse_hosts


class Receiver(ThreadingHTTPServer):
    """`statuses` are its next answers, after which it takes everything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url, self.statuses, self.posts = f"http://{self.host}/events", [], []

    def events(self, count):
        eventually(lambda: len(self.posts) >= count)
        return [json.loads(body) for _, _, body in self.posts]

    @property
    def ids(self):
        return [headers["webhook-id"] for _, headers, _ in self.posts]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.posts.append((self.path, dict(self.headers), body))
        self.send_response(status)
        self.send_header("Location", f"http://{self.server.host}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        settings = {"api_keys": f"a:{KEY},b:{OTHER_KEY}", "webhook_hosts": receiver.host}
        with Service(tmp_path_factory.mktemp("webhooks"), 0, KEY, **settings) as service:
            yield service, receiver
        receiver.shutdown()


@pytest.fixture
def receiver(pair):
    pair[1].statuses.clear()
    pair[1].posts.clear()
    return pair[1]


@pytest.fixture
def site(pair):
    pair[0].redis().flushall()
    site = Site(pair[0])
    with site.client:
        yield site


def test_each_ending_of_a_job_is_posted_and_signed_with_the_owners_secret(site, receiver):
    jobs = [site.submit(webhook_url=receiver.url) for _ in range(3)]
    first, second = site.leases.claim(), site.leases.claim()

    site.leases.succeed(first, *site.solve(first))
    site.leases.fail(second, "invalid_record", "Planted.")
    site.client.cancel(jobs[2])

    events = {event["type"]: event["data"] for event in receiver.events(3)}
    ended = [events[f"job.{status}"] for status in ("succeeded", "failed", "cancelled")]
    assert ended == [site.http.get(f"/jobs/{job.id}").json() for job in jobs]
    _, headers, body = receiver.posts[0]
    Webhook(site.baselines.webhook_secret()).verify(body, headers)
    theirs = site.http.get("/webhooks/secret", headers={"Authorization": f"Bearer {OTHER_KEY}"})
    with pytest.raises(WebhookVerificationError):
        Webhook(theirs.json()["secret"]).verify(body, headers)


def test_after_a_rotation_both_secrets_verify_and_a_deleted_job_is_still_told(site, receiver):
    secrets = [site.baselines.webhook_secret(), site.http.post("/webhooks/secret").json()["secret"]]
    job = site.submit(webhook_url=receiver.url)

    site.client.delete(job)

    assert receiver.events(1)[0]["data"] == {"id": job.id, "status": "cancelled"}
    _, headers, body = receiver.posts[0]
    assert len({secret for secret in secrets if Webhook(secret).verify(body, headers)}) == 2


def test_changes_of_state_come_in_order_through_a_redirect_and_a_kill(site, receiver):
    site.learn(persistence=1, webhook_url=receiver.url)
    receiver.statuses[:] = [307]
    for at, shift in enumerate([0, 0, -0.03, -0.03]):
        site.run("tower", at, shifts=shift)
        site.state()
    eventually(lambda: site.baselines.webhooks()["failed_attempts"])

    site.service.kill()
    site.service.start()

    report = eventually(lambda: (now := site.baselines.webhooks())["waiting"] == 0 and now)
    events = dict(zip(receiver.ids, receiver.events(3), strict=True))
    assert [event["type"] for event in events.values()] == ["baseline.ok", "baseline.changed"]
    assert receiver.ids[0] == receiver.ids[1] == report["failures"][0]["id"]
    assert events[receiver.ids[-1]]["data"]["reason"] == "frequency"
    assert {path for path, _, _ in receiver.posts} == {"/events"}
    assert "Redirects are not followed" in report["failures"][0]["error"]
    assert (report["delivered"], metric(site.service, "webhooks_failed_attempts_total")) == (2, 1)
    theirs = site.http.get("/webhooks", headers={"Authorization": f"Bearer {OTHER_KEY}"})
    assert theirs.json()["failures"] == []


def test_a_silent_logger_is_told_though_nobody_reads_the_state(site, receiver):
    site.learn(expected_every=0.1, webhook_url=receiver.url)
    site.run("tower", 0, shifts=-0.03)
    site.baselines.configure("tower", expected_every=1000)
    eventually(lambda: receiver.events(1)[-1]["type"] == "baseline.ok")
    count = len(receiver.posts)

    site.baselines.configure("tower", expected_every=0.7)

    last = receiver.events(count + 1)[-1]
    assert (last["type"], last["data"]["reason"]) == ("baseline.unknown", "overdue")


def test_an_alarm_that_ends_within_one_upload_is_told(site, receiver):
    def rows(hertz, year):
        times = (f"{year}-01-{day + 1:02}" for day in range(len(hertz)))
        return [{"recorded_at": t, "frequencies": [f]} for t, f in zip(times, hertz, strict=True)]

    site.baselines.learn_from("tower", rows([2, 2.001, 1.999] * 3, 2024), webhook_url=receiver.url)
    site.baselines.observe("tower", rows([2, 1.9, 1.9, 1.9, 2], 2025))

    assert [event["data"]["state"] for event in receiver.events(3)] == ["ok", "changed", "ok"]


def test_an_event_is_abandoned_when_it_has_failed_for_too_long(keyed, monkeypatch):
    # Another database, so that the service's own sender does not take the event.
    redis = connect(f"{keyed.redis_url}?db=1")
    box, event = outbox.Outbox(redis), {"owner": "a", "url": "u", "type": "t", "data": "{}"}
    redis.rpush("unbraid:outbox:queue:q", json.dumps(event | {"at": str(time.time_ns() // 1000)}))
    redis.zadd("unbraid:outbox:jobs", {"unbraid:outbox:queue:q": 0})
    (attempt,) = box.take("jobs", 9)
    assert box.take("jobs", 9) == [], "it is the sender's for now"

    box.report(replace(attempt, number=3), "HTTP 500.")
    monkeypatch.setattr(outbox, "GIVE_UP_AFTER", timedelta(0))
    box.report(attempt, "HTTP 500.")

    last, first = (report := box.deliveries("a")).failures
    assert (first.retry_at - first.at, last.retry_at) == (timedelta(seconds=18), None)
    assert (report.abandoned, report.failed_attempts, redis.keys("unbraid:outbox*")) == (1, 2, [])


def test_only_listed_hosts_are_taken(site, receiver):
    with pytest.raises(Refused, match="UNBRAID_WEBHOOK_HOSTS"):
        site.submit(webhook_url=f"http://localhost:{receiver.server_port}/events")

    hosts = "Hooks.example:443, [::1]:80"
    for url in ("https://hooks.example/a?b", "https://HOOKS.example:443", "http://[::1]/"):
        check_url(url, hosts)
    for url in (
        "http://hooks.example/",
        "https://hooks.example:0/",
        "https://hooks.example.other.example/",
        "https://hooks.example@other.example/",
        "https://name:word@hooks.example/",
        "ftp://hooks.example:443/",
        "https://hooks.example/\r\n",
        "hooks.example:443",
    ):
        with pytest.raises(WebhookRefused, match="UNBRAID_WEBHOOK_HOSTS"):
            check_url(url, hosts)
    with pytest.raises(ValueError, match="Entry 2 is not host:port"):
        parse_hosts("a.example:80,b.example")
