"""Sends a recording of a caller through Silero VAD and Whisper into `chat.turns`.

pip install '.[voice]'
python examples/transcribe_wav.py call.wav --session call-1
python examples/transcribe_wav.py call.wav --print records | turnstream replay -
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from silero_vad import get_speech_timestamps, load_silero_vad
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

from pipeline.client import Client, SetupError, SpeechAdapter

RATE = 16_000
# Whisper hears 30 seconds at a time.
LONGEST_SEGMENT_S = 28


def read_audio(path: Path) -> np.ndarray:
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resample_poly(channels.mean(axis=1), RATE, rate)


class Whisper:
    def __init__(self, name: str, language: str | None) -> None:
        # Its notices are about Whisper's own stored configuration.
        logging.set_verbosity_error()
        self._processor = WhisperProcessor.from_pretrained(name)
        self._model = WhisperForConditionalGeneration.from_pretrained(name)
        self._language = language

    @torch.inference_mode()
    def transcribe(self, audio: np.ndarray) -> dict:
        """The text, with the two scores by which Turnstream spots words made up from silence."""
        model, config = self._model, self._model.generation_config
        features = self._processor(audio, sampling_rate=RATE, return_tensors="pt").input_features
        encoded = model.get_encoder()(features)
        output = model.generate(
            encoder_outputs=encoded,
            language=self._language,
            return_dict_in_generate=True,
            output_scores=True,
        )
        written = output.sequences[0, -len(output.scores) :]
        logprobs = torch.cat(output.scores).log_softmax(-1).gather(1, written[:, None])
        # Whisper's first prediction is either a language or the token for no speech.
        start = torch.tensor([[config.decoder_start_token_id]])
        first = model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0].softmax(-1)
        return {
            "text": self._processor.decode(written, skip_special_tokens=True),
            "avg_logprob": round(logprobs.mean().item(), 4),
            "no_speech_prob": round(first[config.no_timestamps_token_id - 1].item(), 4),
        }


def recognise(audio: np.ndarray, whisper: Whisper) -> Iterator[dict]:
    """One segment of Whisper's verbose JSON for each stretch of speech."""
    stretches = get_speech_timestamps(
        torch.from_numpy(audio),
        load_silero_vad(onnx=True),
        min_silence_duration_ms=300,
        speech_pad_ms=100,
        max_speech_duration_s=LONGEST_SEGMENT_S,
    )
    for index, stretch in enumerate(stretches):
        start, end = stretch["start"], stretch["end"]
        heard = whisper.transcribe(audio[start:end])
        yield {"id": index, "start": round(start / RATE, 3), "end": round(end / RATE, 3), **heard}


async def send(records: list[dict]) -> None:
    async with Client() as client:
        for record in records:
            await client.send(record)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wav", type=Path)
    parser.add_argument("--session", help="default: the file's name")
    parser.add_argument("--model", default="openai/whisper-small")
    parser.add_argument("--language", help="such as en or zh; default: detected in each segment")
    parser.add_argument(
        "--print", choices=["records", "events"], help="write JSON Lines instead of sending"
    )
    options = parser.parse_args()
    try:
        audio = read_audio(options.wav)
    except soundfile.LibsndfileError as error:
        parser.error(str(error))

    # All is transcribed before any is sent, or a slow model would look like a pause in the speech.
    events = list(recognise(audio, Whisper(options.model, options.language)))
    session = options.session or options.wav.stem
    adapter = SpeechAdapter("whisper", session)
    records = [record for event in events for record in adapter.turns(event)]
    if options.print:
        for line in records if options.print == "records" else events:
            print(json.dumps(line))
    else:
        try:
            asyncio.run(send(records))
        except SetupError as error:
            sys.exit(str(error))
        print(f"Sent {len(records)} segments to session {session}.", file=sys.stderr)


if __name__ == "__main__":
    main()
