"""`python -m tests.kubernetes.scaling` runs the scaler's query on a real Prometheus."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.kubernetes import manifests
from tests.support.processes import ROOT
from tests.support.servers import free_port
from tests.support.waiting import wait_until


def test_the_commands_and_probes_work_and_the_query_reads_what_is_served(new_pod):
    dashboard, worker = new_pod("native"), new_pod("native")
    worker.port = free_port()
    folder, env = ROOT / "tests/kubernetes", {"SHOP_QUEUE": worker.url, "SHOP_CRON": "1e9"}
    dashboard.enter_context(manifests.run("metrics.yaml", dashboard.port, folder, env))
    [endpoint] = manifests.manifest("metrics.yaml", "ServiceMonitor")["spec"]["endpoints"]

    def samples():
        status, text = dashboard.get(endpoint["path"], Authorization=f"Bearer {manifests.TOKEN}")
        families = text_string_to_metric_families(text if status == 200 else "")
        return {(each.name, each.labels.get("state")): each.value for one in families for each in one.samples}

    worker.core.ref("keyed").enqueue_sync(1)
    served = wait_until(samples)
    assert served["shim_queue_jobs", "ready"] == served["shim_cron_due", None] == 1
    read = re.findall(r'(shim_\w+)\{job="shop-dashboard"(?:, state="(\w+)")?\}', manifests.trigger()["query"])
    assert len(read) == manifests.trigger()["query"].count("shim_")
    assert {(name, state or None) for name, state in read} <= served.keys()

    worker.enter_context(manifests.run("worker.yaml", worker.port, folder, env, "--health-host", "127.0.0.1"))
    pod = manifests.pod_of("worker.yaml")
    [container] = pod["containers"]
    for probe in ("livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"]["port"] == container["ports"][0]["name"]
        worker.wait_for(container[probe]["httpGet"]["path"], 200)
    wait_until(lambda: samples()["shim_cron_due", None] == samples()["shim_queue_jobs", "ready"] == 0)
    flags = dict(zip(container["args"], container["args"][1:], strict=False))
    assert float(flags["--grace"]) < pod["terminationGracePeriodSeconds"]
    assert flags["-c"] == manifests.trigger()["threshold"]
