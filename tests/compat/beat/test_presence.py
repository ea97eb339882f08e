from shim.compat import Celery
from shim.interop import beat_presence as presence
from tests.support.waiting import wait_until


def test_a_beat_answers_only_while_it_ticks(redis_url, monkeypatch):
    monkeypatch.setattr(presence, "_LEASE", 0.5)
    monkeypatch.setattr(presence, "_RENEW_EVERY", 0.05)
    app = Celery(broker=redis_url, set_as_current=False)
    beat = presence.Presence(app, "celerybeat@here", max_tick_age=0.2)

    def live(*destination):
        return app.native.store.run(presence.live_beats(app, destination))

    beat.start()
    try:
        assert wait_until(lambda: beat.ticked() or live()) == ["celerybeat@here"]
        assert live("celerybeat@elsewhere") == []
        wait_until(lambda: not live())
    finally:
        beat.stop()
