import pytest

from tests.support.origin import HOSTS, Origin
from tests.support.proxy import Proxy, new_address

# One proxy serves most tests. A client's address picks its profile.
NETWORKS = {
    "blur": "127.78",
    "placeholder": "127.79",
    "trial": "127.80",
    "young": "127.81",
    "no-video": "127.82",
}
PROFILES = {
    "blur": {"text": {"action": "blur"}},
    "placeholder": {"images": {"action": "block"}},
    "trial": {"mode": "log-only"},
    "young": {"mode": "allow-only", "allow": [HOSTS[1]]},
    "no-video": {"video": "block"},
}


@pytest.fixture(scope="package")
def origin(tmp_path_factory):
    with Origin(tmp_path_factory.mktemp("origin"), [*HOSTS, "::1"]) as running:
        yield running


@pytest.fixture(scope="package")
def proxy(tmp_path_factory, models_folder, origin):
    with Proxy(
        tmp_path_factory.mktemp("proxy"),
        models_folder,
        origin.root,
        workers=2,
        block=["blocked.example", "127.0.0.9", f"{HOSTS[0]}/forbidden"],
        allow=[f"{HOSTS[0]}/allowed"],
        trust=[f"{HOSTS[0]}/trusted", "trusted.example"],
        tls={"exempt": [HOSTS[3], "bank.example"]},
        profiles={name: PROFILES[name] | {"clients": [f"{net}.0.0/16"]} for name, net in NETWORKS.items()},
    ) as running:
        yield running
    assert "Traceback" not in running.output, running.output


@pytest.fixture
def client_in(proxy):
    made = []

    def make(profile=None, address=None, **options):
        made.append(proxy.client(address or new_address(NETWORKS.get(profile, "127.77")), **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def client(client_in):
    return client_in()


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def either(request, client_in):
    made = client_in(http2=request.param == "HTTP/2")
    made.version = request.param
    return made
