"""The real client, against a stand-in for the Hub on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from eosin import EosinError
from eosin.runtime.hub import hub_file, stored_first

REFUSALS = {"gated": (403, "GatedRepo"), "absent": (404, "RepoNotFound")}


@pytest.fixture
def requests(tmp_path, monkeypatch):
    seen = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            seen.append(self.path)
            status, code = REFUSALS.get(self.path.split("/")[2], (200, ""))
            self.send_response(status)
            headers = {"X-Error-Code": code, "X-Repo-Commit": "a" * 40, "ETag": '"b"'}
            for name, value in (headers | {"Content-Length": "2"}).items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        settings |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": False}
        for name, value in (settings | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield seen
        server.shutdown()


def test_a_stored_file_is_not_asked_about_again_by_any_library(requests):
    assert hub_file("lab/open", "config.json").read_text() == "{}" and requests
    requests.clear()
    stored_first(lambda: hf_hub_download("lab/open", "config.json"), "lab/open")
    assert not requests and not constants.HF_HUB_OFFLINE


def test_a_load_that_fetches_a_file_itself_still_goes_online(requests):
    assert stored_first(lambda: hub_file("lab/open", "config.json"), "lab/open").exists()


@pytest.mark.parametrize(("name", "fix"), [("gated", "accept its terms"), ("absent", "no such")])
def test_a_refusal_has_its_own_fix(requests, name, fix):
    with pytest.raises(EosinError, match=fix):
        hub_file(f"lab/{name}", "config.json")


def test_the_offline_switch_is_obeyed_and_named(requests, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EosinError, match=r"HF_HUB_OFFLINE is set.*eosin fetch"):
        hub_file("lab/open", "config.json")
    assert not requests and constants.HF_HUB_OFFLINE
