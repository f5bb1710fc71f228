"""nginx as an origin, where a test or benchmark needs a real server's flow control and speed."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.origin import make_certificate
from tests.support.proxy import eventually

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")

_CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;
events {{ worker_connections 4096; }}
http {{
    types {{
        text/html html htm; text/plain txt; text/xml xml; text/javascript js; text/css css;
        image/jpeg jpg jpeg; image/png png; image/webp webp; image/gif gif;
    }}
    default_type application/octet-stream; access_log off; sendfile on; tcp_nodelay on;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{plain} backlog=2048; listen 127.0.0.1:{secure} ssl http2 backlog=2048;
        ssl_certificate {folder}/site.pem; ssl_certificate_key {folder}/site.key;
        root "{root}"; {directives}
    }}
}}
"""


@dataclass
class Site:
    http: str
    https: str
    root: Path  # the certificate to trust


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(root, directives=""):
    with tempfile.TemporaryDirectory() as name:
        folder, plain, secure = Path(name), free_port(), free_port()
        certificate = make_certificate(folder)
        config = folder / "nginx.conf"
        config.write_text(
            _CONFIG.format(folder=folder, plain=plain, secure=secure, root=root, directives=directives)
        )
        with subprocess.Popen([NGINX, "-c", config, "-e", folder / "errors"]) as process:
            try:
                eventually(lambda: is_listening(secure))
                yield Site(f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}", certificate)
            finally:
                process.terminate()
