from evolve.rounds.site import Site


async def test_a_round_diagnoses_questions_that_no_earlier_one_has_trained_on(sums):
    await sums.build({"learn": 14, "select": 1, "gate": 6}, questions={"warm_start": 2, "diagnose": 2, "adapt": 4})
    with (archive := sums.archive).held("shop"):
        site = Site(sums.plan(), archive)
        learned = site.lessons(0, 2) + site.lessons(1, 4)
        site.ledger.settle(site.ledger.spend("a test"), passed=True)
    for round in (2, 3):
        assert not [case for case in site.lessons(round, 2) if case in learned]
        learned += site.lessons(round, 4)
    assert len({case.id for case in learned}) == 14
