"""From a child's blocked page to the administrator's fix, with `figleaf run` and Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.console import PASSWORD
from tests.support.fixtures import CHROMIUM_FLAGS
from tests.support.origin import HOSTS, Origin
from tests.support.pages import ADULT_PAGE, MP4, page
from tests.support.pictures import flagged_picture
from tests.support.proxy import Proxy, eventually

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    with Origin(tmp_path_factory.mktemp("origin")) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, models_folder, origin):
    with Proxy(tmp_path_factory.mktemp("proxy"), models_folder, origin.root, video="block") as running:
        assert running.command("password", input=PASSWORD).returncode == 0
        yield running
    assert "Traceback" not in running.output, running.output


@pytest.fixture(scope="module")
def browser(playwright, chromium_path, proxy):
    flags = [*CHROMIUM_FLAGS, proxy.browser_flag()]
    with playwright.chromium.launch(executable_path=chromium_path, args=flags) as running:
        yield running


@pytest.fixture(scope="module")
def child(browser, proxy):
    return browser.new_page(proxy={"server": proxy.url, "bypass": "<-loopback>"}, locale="es-MX")


@pytest.fixture(scope="module")
def parent(browser, proxy):
    tab = browser.new_page(base_url=proxy.console)
    tab.goto("/")
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    expect(tab.locator("h1")).to_have_text("Overview")
    return tab


def test_a_child_asks_and_the_page_opens(proxy, origin, child, parent):
    address = origin.add(ADULT_PAGE)
    assert child.goto(f"{address}?session=hunter2").status == 403
    proxy.events(f"{address}?session=***")
    child.get_by_role("link", name="Pedir esta página").click()
    child.get_by_role("textbox").fill("¡Es para clase!")
    child.get_by_role("button", name="Enviar").click()
    expect(child.locator("h1")).to_have_text("Tu petición se ha enviado")

    parent.goto("/requests")
    expect(parent.locator("blockquote")).to_have_text("¡Es para clase!")
    parent.get_by_role("button", name="Allow the page").click()
    expect(parent.locator(".badge")).to_have_text("Approved")
    child.get_by_role("link", name="Volver a mirar").click()
    expect(child.locator("h1")).to_have_text("La respuesta es sí")
    eventually(lambda: child.goto(f"{address}?session=another").status == 200)

    parent.goto("/changes")
    parent.get_by_role("button", name="Undo").click()
    eventually(lambda: child.goto(f"{address}?session=third").status == 403)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_web_page_cannot_send_or_frame_the_form(proxy, origin, child, scheme):
    child.goto(blocked := origin.add(ADULT_PAGE))
    proxy.events(blocked)
    child.get_by_role("link").click()
    form, token = f"{scheme}:{child.url.partition(':')[2]}", child.locator("[name=token]").input_value()
    # Even with the token, which it could not really have read.
    forged = (
        f'<iframe src="{form}"></iframe><form method=post action="{form}"><button name=token value={token}>'
    )
    child.goto(origin.add(page(extra=forged), host=HOSTS[1], scheme="http"))
    assert child.frames[1].locator("textarea").count() == 0
    with child.expect_navigation() as sent:
        child.get_by_role("button").click()
    assert sent.value.status == 403
    child.goto(form)
    expect(child.get_by_role("textbox")).to_be_visible()


def test_an_allowed_picture_comes_back(proxy, origin, parent):
    original = flagged_picture(7)
    address = origin.add(original, "image/jpeg")
    with proxy.client() as client:
        assert client.get(address).content != original
        parent.goto(f"/events/{proxy.events(address)[0]['id']}")
        parent.get_by_role("button", name="Allow this picture").click()
        eventually(lambda: client.get(address).content == original)


def test_no_fix_is_offered_against_the_video_setting(proxy, origin, parent):
    address = origin.add(MP4, "video/mp4")
    with proxy.client() as client:
        assert client.get(address).status_code == 403
    parent.goto(f"/events/{proxy.events(address)[0]['id']}")
    expect(parent.locator(".option")).to_contain_text(["Block this site"])
    expect(parent.locator(".option")).to_have_count(1)


def test_the_console_is_closed_to_proxy_clients(proxy):
    with proxy.client() as client:
        assert client.get(f"{proxy.console}/log").headers["Location"].startswith("/login")
        assert client.get(f"{proxy.console}/metrics").status_code == 401
        assert client.get(f"{proxy.console}/healthz").json() == {"ok": True}
