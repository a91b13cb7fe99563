from collections.abc import Sequence

from CovidScreenLib.training.segmenter.stacks import Stack


def folds_by_patient(stacks: Sequence[Stack], count: int) -> list[set[str]]:
    """Each collection's patients, dealt in turn. Unrelated slices go in blocks, in case neighbours share a patient."""
    fold_of: dict[str, int] = {}
    dealt: dict[str, int] = {}
    for stack in stacks:
        patients = [patient for patient in dict.fromkeys(stack.patients) if patient not in fold_of]
        if len(patients) > 1:
            fold_of |= {patient: index * count // len(patients) for index, patient in enumerate(patients)}
        elif patients:
            turn = dealt.setdefault(stack.collection, len(dealt))
            fold_of[patients[0]], dealt[stack.collection] = turn % count, turn + 1
    return [{patient for patient, own in fold_of.items() if own == fold} for fold in range(count)]
