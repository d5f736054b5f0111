"""Who may look and who may act. A request that is refused changes nothing."""

import hashlib
import re
from importlib import resources

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route
from starlette.testclient import TestClient

from console.serving import TOKEN, anyone, fail, operator_actions, states
from journal import InvalidInput, admin, console

HOME = "http://127.0.0.1:8642"
OWN = {"Origin": HOME, "Sec-Fetch-Site": "same-origin"}


def client_of(journal, **options):
    return TestClient(console.app(journal, **options), base_url=HOME)


def every(journal, method):
    """An address for each route, so that none can be added without its guard."""
    routes = [each for each in console.app(journal, token=TOKEN).routes if type(each) is Route]
    paths = [re.sub(r"\{.*?\}", "1", each.path) for each in routes if method in each.methods]
    assert len(paths) > 5
    return [f"{path}?state=failed" for path in paths]


@pytest.fixture
def form(journal):
    """What would retry the intent that it makes fail."""
    fail(journal, "k")
    return {"reason": "the provider is back", "preview": admin.preview(journal, 1, "retry").token}


@pytest.fixture
def signed_in(journal, form):
    with client_of(journal, token=TOKEN, authorize=anyone) as client:
        client.base_url = client.get(f"/?token={TOKEN}", follow_redirects=False).next_request.url
        yield client


@pytest.mark.parametrize("mount", ["", "/ops/journal"])
def test_the_token_becomes_a_cookie_that_no_other_port_is_sent(journal, mount):
    fail(journal, "k")
    application = Starlette(routes=[Mount(mount, console.app(journal, token=TOKEN))])
    client = TestClient(application, base_url=HOME)
    answer = client.get(f"{mount}/intents?state=failed&token={TOKEN}")
    assert re.fullmatch(rf"{HOME}{mount}/\w{{24}}/intents\?state=failed", str(answer.url))
    assert "provider is down" in answer.text
    cookie = answer.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie + str(answer.url)
    for path in "/", f"{mount}/", f"{mount}/intents/1":
        assert "cookie" not in client.build_request("GET", f"http://127.0.0.1:9{path}").headers
    assert client.get(f"{mount}/").status_code == 401  # It must not tell where the console is.
    doubled = client.get(f"{HOME}{mount}//elsewhere/?token={TOKEN}", follow_redirects=False)
    assert re.fullmatch(rf"{mount}/\w{{24}}/elsewhere/", doubled.headers["location"])
    assert TestClient(application).get(f"{answer.url}&token={TOKEN}").url == answer.url


def test_over_https_addresses_stay_as_they_are(journal):
    client = TestClient(console.app(journal, token=TOKEN), base_url="https://localhost")
    answer = client.get(f"/intents?token={TOKEN}")
    assert (answer.status_code, answer.url.path) == (200, "/intents")
    assert "Secure" in answer.history[0].headers["set-cookie"]
    doubled = client.get(f"https://localhost//elsewhere/?token={TOKEN}", follow_redirects=False)
    assert doubled.headers["location"] == "/elsewhere/"


@pytest.mark.parametrize("value", ["", "wrong", TOKEN])
def test_without_the_cookie_nothing_is_shown_or_changed(signed_in, form, journal, target, value):
    [name] = signed_in.cookies
    headers = OWN | {"Cookie": f"{name}={value}"}
    for path in *every(journal, "GET"), "/static/console.js", "/?token=", "/?token=%C3%A9":
        assert signed_in.get(path, headers=headers).status_code == 401
    for path in every(journal, "POST"):
        assert signed_in.post(path, data=form, headers=headers).status_code == 401
    assert states(target) == ["failed"]


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:8643"},
        {"Origin": f"{HOME}.other.test"},
        {"Origin": HOME, "Sec-Fetch-Site": "same-site"},
        {"Origin": HOME, "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_a_post_from_another_origin_changes_nothing(signed_in, form, journal, target, headers):
    for path in every(journal, "POST"):
        assert signed_in.post(path, data=form, headers=headers).status_code == 403
    assert states(target) == ["failed"]
    assert signed_in.post("/intents/1/retry", data=form, headers=OWN).status_code == 204
    assert states(target) == ["pending"]


def test_another_site_may_link_to_a_page_but_not_load_it(signed_in):
    for destination, status in ("document", 200), ("iframe", 403), ("script", 403), ("empty", 403):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert signed_in.get("/", headers=headers).status_code == status


def test_no_get_changes_anything(signed_in, form, journal, target):
    for path in every(journal, "GET"):
        assert signed_in.get(f"{path}&reason=why&preview={form['preview']}").status_code < 500
    assert states(target) == ["failed"]


def test_only_the_named_hosts_are_answered(journal):
    local = client_of(journal, authorize=anyone)
    named = client_of(journal, authorize=anyone, hosts=["Ops.example.test"])
    for host in "localhost", "127.0.0.1:9", "[::1]:8642":
        assert local.get("/", headers={"Host": host}).status_code == 200
    for host in "", "other.test", "localhost.other.test", "[", "ops.example.test":
        assert local.get("/", headers={"Host": host}).status_code == 400
    assert named.get("/", headers={"Host": "ops.example.test:443"}).status_code == 200
    assert named.get("/").status_code == 400


def test_every_answer_carries_the_strict_policy(signed_in):
    for path in "/", "/static/console.js", "/absent", "/?token=wrong":
        policy = signed_in.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_without_a_hook_it_is_read_only(journal, form, target):
    client = client_of(journal, token=TOKEN)
    client.base_url = client.get(f"/?token={TOKEN}").url
    for path in "/", "/failures", "/intents?state=failed", "/intents/1":
        assert "Retry" not in client.get(path).text
    for path in every(journal, "POST"):
        assert "read-only" in client.post(path, data=form, headers=OWN).text
    assert states(target) == ["failed"]


def test_the_hook_decides_who_looks_and_who_acts_and_names_them(journal, form, target):
    async def authorize(request, access):
        user = request.headers.get("x-user")
        if user == "anonymous":
            return object()
        return user if access == "look" or user == "on-call" else None

    client = client_of(journal, authorize=authorize)
    for user, looking, acting in ("", 403, 403), ("anonymous", 403, 403), ("guest", 200, 403):
        headers = OWN | {"x-user": user}
        assert client.get("/", headers=headers).status_code == looking
        assert client.post("/intents/1/retry", data=form, headers=headers).status_code == acting
    assert states(target) == ["failed"]
    client.post("/intents/1/retry", data=form, headers=OWN | {"x-user": "on-call"})
    assert operator_actions(journal, 1) == [("operator retry", "on-call: the provider is back")]


@pytest.mark.parametrize(
    ("path", "fields", "complaint"),
    [
        ("/intents/1/retry", {"reason": " "}, "Give a reason"),
        ("/intents/1/retry", {"reason": "x" * (9 << 20)}, "bytes"),
        ("/intents/1/retry", {"preview": ""}, "no preview"),
        ("/intents/1/retry", {"preview": "nonsense"}, "preview"),
        ("/intents/2/retry", {}, "no intent 2"),
        (f"/intents/{2**70}/retry", {}, "no intent"),
        ("/intents/1/resolve", {}, "done, retry or failed"),
        ("/intents/1/fork", {}, "preview"),
        ("/intents/1/answer", {"message": "yes"}, "must be JSON"),
        ("/pause", {}, "Kind"),
        ("/bulk/retry?state=failed&knid=other", {}, "no filter 'knid'"),
        ("/bulk/retry?kind=other&kind=mail", {}, "twice"),
        ("/bulk/retry?state=failed&since=10", {}, "not an age"),
        ("/bulk/retry?state=failed&id=one", {}, "not an intent's id"),
        ("/bulk/retry?state=failed", {"preview": ""}, "no preview"),
        ("/bulk/retry?state=failed", {"spread": "soon"}, "not an age"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_is_named_and_changes_nothing(signed_in, form, target, path, fields, complaint):
    answer = signed_in.post(path, data=form | fields, headers=OWN)
    assert (answer.status_code, states(target)) == (400, ["failed"])
    assert complaint in answer.text


@pytest.mark.parametrize(
    "options", [{"hosts": "localhost"}, {"hosts": []}, {"token": ""}, {"authorize": True}], ids=str
)
def test_options_that_would_weaken_a_guard_are_refused(journal, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        console.app(journal, **options)


def test_a_console_that_anyone_could_read_is_refused(journal):
    with pytest.raises(InvalidInput, match="needs authorize= or token="):
        console.app(journal)


def test_htmx_is_the_file_that_its_note_names():
    static = resources.files("journal.console") / "static"
    note = (static / "htmx-LICENSE.txt").read_text("utf-8")
    assert hashlib.sha256((static / note.split()[0]).read_bytes()).hexdigest() in note


@pytest.mark.slow
def test_another_port_gets_no_cookie_and_its_form_changes_nothing(browse, journal, target):
    def other_server(request):
        cookies.append(request.headers.get("cookie"))
        return HTMLResponse(form)

    fail(journal, "k")
    page, cookies = browse(console.app(journal, token=TOKEN, authorize=anyone)), []
    page.goto(f"/intents/1?token={TOKEN}")
    form = f'<form method="post" action="{page.url}/retry">'
    form += '<input name="reason" value="none"><button>Go</button></form>'
    other = browse(Starlette(routes=[Route("/", other_server)]))
    page.goto(other.address)
    assert cookies == [None]
    page.get_by_role("button").click()
    expect(page.locator("body")).to_contain_text("did not come from the console's pages")
    assert states(target) == ["failed"]


@pytest.mark.slow
def test_it_works_mounted_under_a_path(browse, journal):
    fail(journal, "k")
    mounted = console.app(journal, authorize=lambda request, access: "on-call")
    page = browse(Starlette(routes=[Mount("/ops/journal", mounted)]))
    page.goto("/ops/journal")
    page.get_by_role("link", name="traceback").click()
    page.get_by_role("button", name="Retry").click()
    page.get_by_label("Reason").fill("it is back")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text("on-call: it is back")
    assert page.url.startswith(f"{page.address}/ops/journal/intents/1")
