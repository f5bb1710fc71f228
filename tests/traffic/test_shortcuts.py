from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.http import Headers

from proxy_addon.traffic.engine import shortcuts

NAMES = st.sampled_from([b"Host", b"HOST", b"via", b"", b"x-\xff", "É".encode(), "é".encode()])


@given(st.lists(st.tuples(NAMES, st.binary(max_size=4)), max_size=6), NAMES, st.booleans())
def test_header_look_ups_agree_with_mitmproxy(fields, name, as_text):
    key = name.decode(errors="surrogateescape") if as_text else name

    def answers(headers):
        return headers.get_all(key), headers.get(key), headers.get(key, "absent"), key in headers

    class Patched(Headers):
        pass

    with patch.multiple(shortcuts, Headers=Patched, MessageData=type("Unused", (), {})):
        shortcuts.install()
    assert Patched.get_all is not Headers.get_all
    assert answers(Patched(fields)) == answers(Headers(fields))
