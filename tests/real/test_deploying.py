"""The shipped Kubernetes manifests, on a real API server. No container is run."""

import yaml

from handlers.config import parse_config
from tests.labs.peers import ROOT

MANIFESTS = ROOT / "deploy/kubernetes/drainbot.yaml"
VOLUME = {
    "metadata": {"name": "drainbot"},
    "spec": {
        "capacity": {"storage": "5Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/absent"},
    },
}


def test_manifests_configuration_is_valid(tmp_path):
    text = next(yaml.safe_load_all(MANIFESTS.read_text()))["data"]["drainbot.toml"]
    assert parse_config(text, tmp_path).http.address == ("0.0.0.0", 8080)


async def test_bot_finishes_the_drain_of_the_node_that_its_own_pod_is_on(kube, make_bot):
    """The process stands for the pod: it is stopped when that goes, and started with the next."""

    def home():
        pods = kube.call("GET", "/api/v1/namespaces/drainbot/pods")["items"]
        running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        return (
            running
            and "deletionTimestamp" not in running[0]["metadata"]
            and running[0]["spec"]["nodeName"]
        )

    bot = await make_bot({"main": kube.cluster()})
    kube.call("POST", "/api/v1/persistentvolumes", VOLUME)
    restricted = "pod-security.kubernetes.io/warn=restricted"
    kube.kubectl("label", "--overwrite", "namespace", "drainbot", restricted)
    kube.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFESTS)
    try:
        node = await bot.until(home, 60)
        await bot.start()
        await bot.event(node)
        card = await bot.card("pod drainbot/drainbot-")
        await bot.click("Approve", card)
        await bot.until(lambda: home() != node)
        assert await bot.terminate() == 0
        await bot.until(home)
        await bot.start()
        await bot.reaches(node, "out_of_service")
        await bot.says(card, "Ready elsewhere")
        assert bot.posts() == [card]
    finally:
        kube.kubectl("label", "namespace", "drainbot", "pod-security.kubernetes.io/warn-")
        kube.kubectl("delete", "--wait=false", "-f", MANIFESTS)
