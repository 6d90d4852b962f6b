"""Run by test_ray_serve.py, inside its network namespace: two replicas, and then one of them killed.

Reads a list of request bodies from a file, and writes what was answered to another.
"""

import json
import os
import signal
import socket
import sys
from pathlib import Path

import httpx
import ray
from ray import serve

from caveat.ray_serve import Arguments, app

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must not see a real network"
requests, report = map(Path, sys.argv[1:])
bodies = json.loads(requests.read_text())


def ask(body, key="secret"):
    reply = client.post("/predict", json=body, headers={"Authorization": f"Bearer {key}"})
    return {"status": reply.status_code, "body": reply.text}


def replica_processes():
    names = [actor for actor in ray.util.list_named_actors(all_namespaces=True) if "Caveat" in actor["name"]]
    return [ray.get(ray.get_actor(**name).__ray_call__.remote(lambda _: os.getpid())) for name in names]


cluster = ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
try:
    serve.run(app(Arguments(replicas=2, cpus=0.5)))
    with httpx.Client(base_url="http://127.0.0.1:8000", timeout=60, trust_env=False) as client:
        found = {"replicas": replica_processes(), "wrong key": ask(bodies[0], "wrong")}
        found["before"] = [ask(body) for body in bodies * 5]
        logs = Path(cluster.address_info["session_dir"], "logs/serve").glob("replica_*.log")
        found["shares"] = [log.read_text().count("POST /predict 200") for log in logs]
        os.kill(found["replicas"][0], signal.SIGKILL)
        found["after"] = [ask(body) for body in bodies * 2]
    report.write_text(json.dumps(found))
finally:
    ray.shutdown()
