"""Reads `examples/kubernetes`, and runs its containers' commands on loopback."""

import yaml

from tests.support.processes import ROOT, Process

TOKEN = "a-token-for-the-tests"


def manifest(file, kind):
    found = yaml.safe_load_all((ROOT / "examples/kubernetes" / file).read_text())
    return next(each for each in found if each["kind"] == kind)


def pod_of(file):
    return manifest(file, "Deployment")["spec"]["template"]["spec"]


def trigger():
    return manifest("scaler.yaml", "ScaledObject")["spec"]["triggers"][0]["metadata"]


def run(file, port, folder, env, *more):
    """The app is `shop`, in `folder`. `port` takes the place of the container's."""
    [container] = pod_of(file)["containers"]
    local = {str(container["ports"][0]["containerPort"]): port, "0.0.0.0": "127.0.0.1"}
    words = [local.get(word, word) for word in (*container["command"], *container["args"])]
    return Process("-m", *words, *more, cwd=folder, env={"SHIM_DASHBOARD_TOKEN": TOKEN, **env})
