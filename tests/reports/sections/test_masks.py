import pytest

from support.planted import plant


@pytest.mark.slow
def test_attraction_and_the_masks_that_matter_are_findings(many, items, read_report):
    unmasked = [-1 if item["n_attractors"] else 1 for item in items]
    plant(many, unmasked)
    plant(many, unmasked, condition="mask_controller")
    without_attractors = [1 if item["n_attractors"] else None for item in items]
    plant(many, without_attractors, condition="mask_attractors")
    told, _ = read_report(many, "accuracy", "masking")
    assert "One attractor lowers accuracy (-100.0 points" in told
    assert "hiding those raises accuracy (+100.0 points" in told
    assert "Hiding the controller with its determiners and modifiers has no clear effect" in told
    assert "singulars" not in told
