import socket

import pytest

from askless.server.listening import Listener
from tests.live import clinic


def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setattr("askless.cli.interviews.find_spec", lambda _: None)
    assert clinic.command("serve", "any") == 2
    assert 'pip install "askless[serve]"' in capsys.readouterr().err


def test_a_taken_port_is_one_clear_message(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert clinic.command("serve", clinic.saved(), "--port", taken.getsockname()[1]) == 2
    assert "another --port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "warns"),
    [((), False), (("--host", "0.0.0.0"), True), (("--host", "0.0.0.0", "--token", "t"), False)],
)
def test_listening_beyond_loopback_without_a_token_warns(monkeypatch, capsys, options, warns):
    monkeypatch.setattr(Listener, "serve", lambda *_: None)  # bound, but never listening
    assert clinic.command("serve", clinic.saved(), "--port", 0, *options) == 0
    assert ("without a token" in capsys.readouterr().err) == warns


def test_an_empty_token_is_no_protection_and_is_refused(capsys):
    assert clinic.command("serve", clinic.saved(), "--port", 0, "--token", "") == 2
    assert "token" in capsys.readouterr().err
