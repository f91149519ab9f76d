import pytest

from corpus.errors import InputError
from tests.parts import tuwen
from tests.service.parts import KEYS, SECRET, serving
from tuwen.service.access import Token, token_for
from tuwen.service.server import listen

PRIVATE = ["/api/index", "/api/search?q=a", f"/api/media/{KEYS[1]}/original", "/metrics", "/openapi.json"]  # fmt: skip


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "0"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    with pytest.raises(InputError, match="needs a token"):
        token_for(host, None)
    monkeypatch.setenv("TUWEN_TOKEN", SECRET)
    assert token_for(host, None)


def test_the_command_wants_the_token_before_anything_else():
    assert "needs a token" in tuwen("serve", "--host", "no address", code=2, here=True).stderr


def test_a_weak_or_missing_token_is_refused_without_being_shown(tmp_path, monkeypatch):
    assert token_for("::1", None) is token_for("localhost", None) is None
    file = tmp_path / "token"
    with pytest.raises(InputError, match="No such file"):
        token_for("127.0.0.1", file)
    for secret in ("", "hunter2", "hunter2 " * 3, "hunter2" * 100, "hunter2密码" * 3):
        file.write_text(secret, "utf-8")
        monkeypatch.setenv("TUWEN_TOKEN", secret)
        for given in (file, None):
            with pytest.raises(InputError, match="16 to 512") as refusal:
                token_for("127.0.0.1", given)
            assert "hunter2" not in str(refusal.value)


def test_a_port_in_use_is_named():
    with listen("localhost", 0) as first, pytest.raises(InputError, match="in use"):
        listen("127.0.0.1", first.getsockname()[1])


def test_without_a_token_only_requests_for_loopback_from_our_own_page_are_answered(server):
    def status(path="/api/index", **headers):
        return server.http.get(path, headers=headers).status_code

    assert {status(Host=host) for host in ("localhost:1", "[::1]:1", "127.0.0.1")} == {200}
    for host in ("site.example", "localhost.example", "127.0.0.1.example:80", "[", ""):
        assert status(Host=host) == status("/", Host=host) == 421
    assert status(**{"Sec-Fetch-Site": "cross-site"}) == 403
    assert status("/?q=a", **{"Sec-Fetch-Site": "cross-site"}) == 200


def test_a_token_guards_everything_but_the_page_and_health(built, tmp_path):
    (tmp_path / "token").write_text(f"{SECRET}\n")
    token = token_for("127.0.0.1", tmp_path / "token")
    with serving(built.workspace, built.settings, token) as server:

        def statuses(paths=PRIVATE, **headers):
            return {server.http.get(path, headers=headers).status_code for path in paths}

        assert statuses(["/", "/page/main.js", "/health"]) == {200}
        assert statuses(["/page/%2e%2e/app.py", "/page/..%2fapi/index"]) == {401}
        assert statuses() == statuses(Authorization=f"Bearer {SECRET[:-1]}") == {401}
        assert statuses(Authorization="Bearer é".encode(), Cookie="é".encode()) == {401}
        assert statuses(Authorization=f"Bearer {SECRET}", Host="search.example") == {200}
        assert server.http.post("/api/session").status_code == 401

        session = server.http.post("/api/session", headers={"Authorization": f"Bearer {SECRET}"})
        cookie = session.headers["set-cookie"]
        assert SECRET not in cookie
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert statuses() == {200}
        value = cookie.partition(";")[0].partition("=")[2]
    with serving(built.workspace, built.settings, Token(SECRET[::-1])) as other:
        stale = {"Cookie": f"tuwen-{other.http.base_url.port}={value}"}
        assert other.http.get("/api/index", headers=stale).status_code == 401
