import json
import shutil
import subprocess
from pathlib import Path

import pytest

from basestation.outputs import prometheus
from basestation.outputs.freshness import EXPIRED
from basestation.outputs.prometheus import PrometheusEndpoint
from emulator.broker import free_port
from node_agent.errors import BadInput
from tests.basestation.outputs.samples import (
    NAMES,
    SPECTRUM,
    alarm,
    by_name,
    get,
    lasting,
    record,
    two_jobs,
)
from tests.pages import blocks
from tests.support import REPOSITORY, needs, wait_for


@pytest.fixture
def endpoint(tmp_path):
    port = free_port()
    endpoint = PrometheusEndpoint(str(port), "roof", lambda job: not job, 3)
    endpoint.start(tmp_path)
    endpoint.port, endpoint.scrape = port, lambda: get(f"http://127.0.0.1:{port}/metrics")
    yield endpoint
    endpoint.stop(hurry=False)


def promtool(*args, **options):
    program = needs(shutil.which("promtool"), "Prometheus")
    done = subprocess.run([program, *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_rules_fire_when_they_should():
    promtool("check", "config", REPOSITORY / "examples/dashboards/prometheus.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts-test.yml"))


def test_prometheus_reads_back_every_name(endpoint, start, tmp_path):
    endpoint.logged(record(1, by_name(), "partial", NAMES[:2], incomplete=NAMES[2:3]), lasting())
    promtool("check", "metrics", input=endpoint.scrape())
    job = {"job_name": "rootward", "static_configs": [{"targets": [f"127.0.0.1:{endpoint.port}"]}]}
    settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (tmp_path / "p.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    flags = "--config.file=p.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
    start(
        needs(shutil.which("prometheus"), "Prometheus"),
        *flags,
        "--scrape.discovery-reload-interval=100ms",
    )

    def series(query, label):
        answer = get(f"http://{address}/api/v1/query", query=query)
        found = answer["data"]["result"] if answer else []
        return {each["metric"].get(label, ""): float(each["value"][1]) for each in found}

    means = wait_for(lambda: series('rootward_result{network="roof",field="mean"}', "group"))
    assert means == {name: index for index, name in enumerate(NAMES)}
    assert series("rootward_node_missing", "node") == dict.fromkeys(NAMES[:2], 1)
    assert series("rootward_node_incomplete", "node") == {NAMES[2]: 1}
    assert series("rootward_rounds_total", "status") == {"complete": 0, "partial": 1, "failed": 0}
    complete = 'rootward_result and on (network, job_name) rootward_status{status="complete"} == 1'
    endpoint.logged(record(2, by_name()), lasting())
    wait_for(lambda: series(complete, "group"))
    above, highest = 'rootward_result_node{field="nodes_above"}', '{field=~"highest/.*"}'
    endpoint.logged(record(3, {"": alarm(*NAMES[:-1]) | SPECTRUM}), lasting())
    assert wait_for(lambda: series(above, "node")) == dict.fromkeys(NAMES[:-1], 1)
    assert series(f"rootward_result_node{highest}", "node").keys() == set(NAMES[:3])
    assert series('rootward_result{field="power"}', "frequency_hz") == {"0": 3, "12.5": 4}
    endpoint.logged(record(4, {"": alarm("other")}), lasting())
    wait_for(lambda: series(above, "node") == {"other": 1})
    joined = blocks("docs/dashboards.md", "text")[1]
    assert series(joined, "node") == {"other": 90}
    endpoint.logged(record(5, by_name()), lasting(0.1))
    wait_for(lambda: series("rootward_stale", "network") == {"roof": 1})
    assert series("rootward_result or rootward_status", "network") == {}


def test_no_result_outlasts_its_round_and_a_late_one_is_not_the_present(endpoint):
    endpoint.logged(two_jobs(1), lasting())
    text = endpoint.scrape()
    assert 'rootward_result{field="mean",group="",job_name="heat",network="roof"} 2.5' in text
    assert 'rootward_status{job_name="hum",network="roof",status="failed"} 1.0' in text
    endpoint.logged(record(2, None, "failed"), lasting())
    endpoint.logged_late(record(1, by_name()))
    text = endpoint.scrape()
    assert "rootward_result{" not in text
    assert 'rootward_round_latency_seconds_count{network="roof"} 1.0' in text
    assert 'rootward_late_records_total{network="roof"} 1.0' in text


def test_a_stale_round_leaves_only_its_time_and_the_counts(endpoint):
    assert 'rootward_stale{network="roof"} 1.0' in endpoint.scrape()
    endpoint.logged(record(1, by_name(), "partial", ["7"]), lasting())
    assert 'rootward_stale{network="roof"} 0.0' in endpoint.scrape()
    endpoint.logged(record(2, by_name(), "partial", ["7"]), EXPIRED)
    gauges = {family.name.removeprefix("rootward_") for family in endpoint.collect()}
    assert gauges == {"nodes", "stale", "last_round_timestamp_seconds"}


def test_values_over_the_limit_are_counted(endpoint, monkeypatch):
    monkeypatch.setattr(prometheus, "MAX_VALUES", 4)
    endpoint.logged(record(1, by_name()), lasting())
    assert f'values_left_out{{network="roof"}} {len(NAMES) - 4}.0' in endpoint.scrape()


def test_a_jobs_new_version_is_a_new_series_that_its_alerts_still_match(endpoint):
    jobs = {"t": {"status": "complete", "version": 2}}
    endpoint.logged(record(1, {"t": {"max": 7}}, jobs=jobs), lasting())
    labels = 'field="max",group="",job_name="t",network="roof",version="2"'
    assert f"rootward_result{{{labels}}} 7.0" in endpoint.scrape()


def test_a_port_alone_is_on_loopback_and_a_busy_one_is_refused(endpoint, tmp_path):
    assert endpoint._server.server_address[0] == "127.0.0.1"
    with pytest.raises(BadInput, match="cannot listen"):
        PrometheusEndpoint(str(endpoint.port), "roof", bool, 3).start(tmp_path)


def test_slots_are_counted_by_the_result_that_they_had_at_the_deadline(endpoint):
    endpoint.logged(record(1, by_name()) | {"slot": 1, "on_time": True}, lasting())
    endpoint.logged(record(2, by_name(), "partial") | {"slot": 4, "on_time": True}, lasting())
    text = endpoint.scrape()
    for result, slots in {"complete": 1, "partial": 1, "none": 2}.items():
        assert f'rootward_deadline_slots_total{{network="roof",result="{result}"}} {slots}' in text
