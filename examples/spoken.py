"""Stand-in speech for the examples, from the espeak-ng program. With your own recordings you need none of this."""

import io
import subprocess

import numpy as np
import soundfile
import soxr

RATE = 16000
VOICES = ["en-us", "en-gb", "en-us+f3", "en-gb+m3"]
SENTENCES = [
    "The train to the coast is late again.",
    "Bread rises faster in a warm kitchen.",
    "Heavy snow has closed the mountain road.",
    "Please turn on the light in the hall.",
    "The battery lasts two days.",
    "Her second book is about a doctor and his brother.",
    "What time does the shop open on Monday?",
    "Set a timer for ten minutes.",
    "We will meet at the station after work.",
    "The weather is going to be cold tomorrow.",
    "Call my sister when I get home.",
    "There is no milk left in the house.",
]


def spoken(number: int) -> tuple[str, np.ndarray]:
    """A sentence, and its audio at RATE. The voice changes with each round of the sentences."""
    text, voice = SENTENCES[number % len(SENTENCES)], VOICES[number // len(SENTENCES) % len(VOICES)]
    said = subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "--stdout", text], capture_output=True, check=True)
    audio, rate = soundfile.read(io.BytesIO(said.stdout), dtype="float32")
    return text, soxr.resample(audio, rate, RATE)
