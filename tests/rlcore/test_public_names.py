import rlcore

OLDER_NAMES = {"Parts": "TrainingState", "setting": "hyperparameter"}


def test_every_public_name_exists():
    names = {name: getattr(rlcore, name).__name__ for name in rlcore.__all__}
    assert names == {name: name for name in rlcore.__all__} | OLDER_NAMES
