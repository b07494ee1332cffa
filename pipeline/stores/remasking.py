"""Masks the cells of a stored session, for `turnstream mask`."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from pipeline.masking.detector import Detector
from pipeline.masking.records import masked_record
from pipeline.masking.secrets import NO_SECRETS, Secrets
from pipeline.masking.structures import masked, texts_in
from pipeline.memory.secrets import masked_contribution
from pipeline.pins.pin import Pin
from pipeline.records.internal import Forwarded, encode, pack, read_inbox
from pipeline.session.cells import GONE, Cells, decode_contribution, decode_turn
from pipeline.session.state import Summary
from pipeline.turns.secrets import masked_pins, masked_turn, secrets_in_all
from pipeline.turns.turn import Turn

_decode_pins = msgspec.json.Decoder(list[Pin]).decode
_decode_summary = msgspec.json.Decoder(Summary).decode


def secrets_in_cells(cells: Cells, detector: Detector) -> Secrets:
    found = secrets_in_all(_turns(cells), detector)
    for name, cell in cells.items():
        if name == "settings":
            texts = texts_in(msgspec.json.decode(cell))
            found += (each for text in texts for each in detector.find(text))
        elif name == "summary" and cell != GONE:
            found += detector.find_in_notes(_decode_summary(cell).text)
    return NO_SECRETS.plus(found)


def changes_to_cells(
    cells: Cells, detector: Detector, secrets: Secrets, secrets_of: Callable[[str], Secrets]
) -> Cells:
    """`secrets_of` gives those of another session, whose memory this one may hold."""
    changes = {}
    for name, cell in cells.items():
        known = secrets_of(name.removeprefix("memory:")) if name.startswith("memory:") else secrets
        if cell != GONE and (new := masked_cell(name, cell, detector, known)) != cell:
            changes[name] = new
            if name.startswith("turn:"):
                vector = f"vector:{decode_turn(cell).arrival}"
                changes |= {vector: GONE} if cells.get(vector, GONE) != GONE else {}
    return changes


def masked_cell(name: str, cell: bytes, detector: Detector, secrets: Secrets) -> bytes:
    old: object
    new: object
    match name.partition(":")[0]:
        case "turn" if secrets:
            old, new = (turn := decode_turn(cell)), masked_turn(turn, secrets)
        case "memory" | "contribution":
            old = contribution = decode_contribution(cell)
            new = masked_contribution(contribution, detector, secrets)
        case "pins":
            old, new = (pins := _decode_pins(cell)), list(masked_pins(pins, secrets))
        case "summary" | "settings":
            old = msgspec.json.decode(cell)
            new = masked(old, secrets)
        case "waiting":
            return _masked_parked(cell, detector, secrets)
        case _:
            return cell
    return cell if new == old else encode(new)


def _masked_parked(cell: bytes, detector: Detector, secrets: Secrets) -> bytes:
    items = packet.items if (packet := read_inbox(cell)) else []
    changed = [
        replace(each, record=masked_record(each.record, detector, secrets)[0])
        if isinstance(each, Forwarded)
        else masked(each, secrets)
        for each in items
    ]
    return cell if changed == items else pack(*changed)


def _turns(cells: Cells) -> list[Turn]:
    names = [name for name, cell in cells.items() if name.startswith("turn:") and cell != GONE]
    names.sort(key=lambda name: int(name.removeprefix("turn:")))
    return [decode_turn(cells[name]) for name in names]
