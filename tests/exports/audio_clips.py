"""Small videos with an audio track."""

from fractions import Fraction

import numpy as np

from tests.io.videos import add_stream, av, encode

DURATION, BEEP_START = 2, 1.2


def make_clip_with_audio(
    path, codec, rate=44100, layout="stereo", video_start=0.0, audio_start=0.0, gap=None, tail=1
):
    """Write `DURATION` seconds of video, with a beep from `BEEP_START` seconds to the end."""
    with av.open(path, "w") as container:
        video = add_stream(container, (32, 32), options={"bf": "0"})
        audio = container.add_stream(codec, rate, layout=layout)
        times = [round(1000 * video_start) + 40 * n for n in range(25 * DURATION)]
        packets = encode(video, len(times) * [np.zeros((32, 32, 3), np.uint8)], times)
        sample_times = np.arange(audio_start, video_start + DURATION + tail, 1 / rate)
        wave = np.float32(
            0.5
            * np.sin(2 * np.pi * 440 * sample_times)
            * (sample_times >= video_start + BEEP_START)
        )
        channels = np.tile(wave, (audio.codec_context.channels, 1))
        for start in range(0, len(wave), 1000):
            frame = av.AudioFrame.from_ndarray(channels[:, start:][:, :1000].copy(), "fltp", layout)
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = round(audio_start * rate) + start
            if not (gap and gap[0] < sample_times[start] < gap[1]):
                packets += audio.encode(frame)
        packets += audio.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
