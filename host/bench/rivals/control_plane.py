"""etcd and kube-apiserver, with no kubelet."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .harness import Api, free_port, output, running, until

TOKEN = "bench"
PODS = "/api/v1/namespaces/default/pods"


@contextmanager
def control_plane(folder: Path) -> Iterator[Api]:
    """Makes the folder, with the kubeconfig `admin.conf` in it."""
    port = free_port()
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    folder.mkdir()
    (folder / "tokens.csv").write_text(f'{TOKEN},admin,1,"system:masters"\n')
    output("openssl genrsa -out accounts.key 2048", folder)
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": "certs/apiserver.crt",
    }
    kubeconfig = {
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": TOKEN}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    (folder / "admin.conf").write_text(json.dumps(kubeconfig))
    etcd = f"""etcd --data-dir etcd --unsafe-no-fsync --initial-cluster default={peer}
        --listen-client-urls {client} --advertise-client-urls {client}
        --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}"""
    server = f"""kube-apiserver --etcd-servers {client} --endpoint-reconciler-type none
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
        --cert-dir certs --token-auth-file tokens.csv --service-cluster-ip-range 10.0.0.0/24
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
        --service-account-issuer bench
        --disable-admission-plugins ServiceAccount,TaintNodesByCondition"""
    with running(etcd, folder), running(server, folder):
        api = Api(port, TOKEN, folder / "certs/apiserver.crt")
        until(
            "the API server is ready",
            lambda: api.text("GET /readyz") and api("GET /api/v1/namespaces/default"),
        )
        yield api
