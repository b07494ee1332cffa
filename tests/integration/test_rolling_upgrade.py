from pipeline.records.internal import UserErased, pack


async def test_rows_beside_an_item_from_a_later_release_are_archived(rig, caplog):
    await rig.start("archive")
    packet = pack(UserErased("ann", 1), {"type": "rewound"}, UserErased("bob", 1))
    await rig.producer.send_and_wait(rig.topics.log, packet, partition=0)
    await rig.sql_gives("SELECT id FROM erasure_rows ORDER BY id", [("ann",), ("bob",)])
    assert f"{rig.topics.log}/0@0>, of type rewound" in caplog.text
