"""Turns the bytes of a record into an event, or says which field is wrong and why."""

from pipeline.decoding.records import claimed_ids, claimed_tenant, decode

__all__ = ["claimed_ids", "claimed_tenant", "decode"]
