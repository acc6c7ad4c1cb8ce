"""The source's audio in the video exports: a beep must stay synchronized with the frames."""

import numpy as np
import pytest

from gpuseg.exports import export
from tests.exports.audio_clips import BEEP_START, DURATION, make_clip_with_audio
from tests.exports.runs import make_run
from tests.io.videos import av


def measure_onset_and_end(path):
    """Return the beep's onset and the audio's end, in seconds after the first frame."""
    with av.open(path) as container:
        start = next(container.decode(video=0)).time
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    onset = None
    for frame in frames:
        samples = av.AudioResampler("fltp").resample(frame)[0].to_ndarray()
        if onset is None and (loud := np.flatnonzero(np.abs(samples[0]) > 0.1)).size:
            onset = frame.time + loud[0] / frame.sample_rate - start
    return onset, frames[-1].time + frames[-1].samples / frames[-1].sample_rate - start


def read_audio_packets(path):
    with av.open(path) as container:
        name = container.streams.audio[0].codec_context.codec.canonical_name
        return name, [bytes(packet) for packet in container.demux(audio=0) if packet.size]


@pytest.mark.parametrize(
    ("name", "codec", "settings", "is_copied"),
    [
        ("a.mp4", "aac", {}, True),
        ("late-video.mp4", "aac", {"video_start": 0.8}, True),
        ("late-audio.mkv", "aac", {"audio_start": 0.5}, True),
        ("a.ts", "aac", {"video_start": 5, "audio_start": 4.7}, True),
        ("a.mkv", "libmp3lame", {"rate": 48000}, True),
        ("low.mkv", "libmp3lame", {"rate": 8000, "layout": "mono"}, False),
        ("late-video.mov", "pcm_s16le", {"video_start": 0.8}, False),
        ("gap.mkv", "pcm_s24le", {"gap": (0.3, 0.9), "rate": 96000}, False),
        ("late-audio.mkv", "libopus", {"audio_start": 0.5, "rate": 48000}, False),
        ("5.1.ts", "ac3", {"video_start": 5, "audio_start": 4.7, "layout": "5.1(side)"}, False),
        ("a.avi", "pcm_u8", {"rate": 11025, "layout": "mono"}, False),
    ],
)
def test_audio_stays_synchronized(tmp_path, name, codec, settings, is_copied):
    source = make_clip_with_audio(tmp_path / name, codec, **settings)
    (overlay,) = export(make_run(tmp_path / "out", source), "overlay")
    beep, end = measure_onset_and_end(overlay)
    assert beep == pytest.approx(BEEP_START, abs=0.005)
    assert end == pytest.approx(DURATION, abs=0.15)
    codec_name, packets = read_audio_packets(overlay)
    assert codec_name == ("mp3" if is_copied and "mp3" in codec else "aac")
    assert (
        any(packet.endswith(packets[-3]) for packet in read_audio_packets(source)[1]) == is_copied
    )


def test_partial_run_truncates_audio(tmp_path):
    run = make_run(tmp_path / "out", make_clip_with_audio(tmp_path / "a.mp4", "aac"), stop=35)
    export(run, "clickable")
    assert measure_onset_and_end(run / "clickable/video.mp4") == pytest.approx(
        (BEEP_START, 1.4), abs=0.03
    )


def test_concatenated_recordings_survive_channel_layout_change(tmp_path):
    parts = [
        make_clip_with_audio(tmp_path / f"{layout}.vob", "ac3", 48000, layout, tail=0)
        for layout in ("stereo", "5.1(side)")
    ]
    (tmp_path / "a.vob").write_bytes(b"".join(part.read_bytes() for part in parts))
    (overlay,) = export(make_run(tmp_path / "out", tmp_path / "a.vob"), "overlay")
    assert measure_onset_and_end(overlay) == pytest.approx((BEEP_START, 2 * DURATION), abs=0.05)
