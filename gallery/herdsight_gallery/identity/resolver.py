"""Every precedence and exclusivity rule of naming, as a pure function of the standing evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from operator import attrgetter

from herdsight_gallery.activity.locations import SIMULTANEOUS_OVERLAP
from herdsight_gallery.activity.sightings import IdentitySource

CONFIRMING_SOURCES = (IdentitySource.MANUAL, IdentitySource.RFID)
_MIN_OPPOSING_PROBABILITY = 0.9
_TENTATIVE_RANK = {IdentitySource.RFID: 2, IdentitySource.CROSS_CAMERA: 1}


class ClaimKind(StrEnum):
    ACCEPTED = "accepted"  # the sighting shows this animal
    TENTATIVE = "tentative"  # more probable than not, but below the source's threshold
    EXCLUDED = "excluded"  # the sighting does not show this animal
    DISMISSED = "dismissed"  # the sighting shows no animal that should be named


@dataclass(frozen=True, slots=True)
class Evidence:
    """One standing claim. `animal_id` is None if no current animal has the claim's id or eid."""

    source: IdentitySource
    kind: ClaimKind
    animal_id: int | None
    probability: float | None = None
    similarity: float | None = None
    decision_id: int | None = None


@dataclass(frozen=True, slots=True)
class SightingEvidence:
    """A sighting's evidence. With `is_exclusive`, its animal cannot be elsewhere at that time."""

    id: int
    stream_id: int
    start: datetime
    end: datetime
    is_exclusive: bool
    evidence: Sequence[Evidence]


@dataclass(frozen=True, slots=True)
class Identity:
    """A sighting's derived columns, named as in `SightingRow`.

    Attributes:
        identity_source: The source of `animal_id` or, without one, of `tentative_animal_id`.
        decision_id: The manual decision that names or dismisses the sighting.
        contested_animal_id: The animal that it would be named, but for a conflicting sighting.
    """

    animal_id: int | None = None
    identity_source: str | None = None
    probability: float | None = None
    similarity: float | None = None
    decision_id: int | None = None
    tentative_animal_id: int | None = None
    tentative_probability: float | None = None
    contested_animal_id: int | None = None

    @property
    def proposed_animal_id(self) -> int | None:
        return self.animal_id or self.contested_animal_id


def resolve_identity(
    sightings: Collection[SightingEvidence], separate_streams: Collection[tuple[int, int]] = ()
) -> dict[int, Identity]:
    """Return each sighting's identity, by id. The order of the inputs has no effect.

    A name from appearance or a camera link is withheld if an equal or stronger claim to that
    animal overlaps it, on the same stream or on one of `separate_streams`. Claims are compared
    before any is withheld, so a result depends only on the sightings that overlap it directly.
    """
    identities = {sighting.id: propose_identity(sighting.evidence) for sighting in sightings}
    strengths = {key: _get_strength(identity) for key, identity in identities.items()}
    sightings_by_animal = defaultdict[int, list[SightingEvidence]](list)
    for sighting in sightings:
        if sighting.is_exclusive and (animal_id := identities[sighting.id].animal_id):
            sightings_by_animal[animal_id].append(sighting)
    for animal_id, animal_sightings in sightings_by_animal.items():
        for group in _group_overlapping(animal_sightings):
            group.sort(key=lambda sighting: strengths[sighting.id], reverse=True)
            for sighting in group:
                if identities[sighting.id].identity_source not in CONFIRMING_SOURCES and any(
                    strengths[other.id] >= strengths[sighting.id]
                    and _is_conflict(sighting, other, separate_streams)
                    for other in group
                ):
                    identities[sighting.id] = Identity(contested_animal_id=animal_id)
    return identities


def propose_identity(evidence: Iterable[Evidence]) -> Identity:
    """Apply the precedence rules to one sighting: manual, then RFID, then the most probable."""
    evidence = list(evidence)
    decision, excluded_ids = _replay_decisions(evidence)
    claims = [
        claim
        for claim in evidence
        if claim.source != IdentitySource.MANUAL
        and claim.animal_id
        and claim.animal_id not in excluded_ids
    ]
    accepted = [claim for claim in claims if claim.kind == ClaimKind.ACCEPTED]
    if decision:
        identity = _accept_claim(decision, accepted) if decision.animal_id else Identity()
        return replace(identity, decision_id=decision.decision_id)
    if reads := [claim for claim in accepted if claim.source == IdentitySource.RFID]:
        if len({read.animal_id for read in reads}) > 1:
            return Identity()
        return _accept_claim(max(reads, key=_get_confidence), accepted)
    if best := max(accepted, key=_get_confidence, default=None):
        opposing = [claim for claim in claims if _is_opposed(best, claim)]
        if not opposing:
            # Prefer appearance to a link that agrees with it: only the former feeds other links.
            agreeing = [claim for claim in accepted if claim.animal_id == best.animal_id]
            direct = [claim for claim in agreeing if claim.source == IdentitySource.APPEARANCE]
            return _accept_claim(max(direct or agreeing, key=_get_confidence), accepted)
        claims = opposing
    if not claims:
        return Identity()
    best = max(
        claims, key=lambda claim: (_TENTATIVE_RANK.get(claim.source, 0), _get_confidence(claim))
    )
    return Identity(
        identity_source=best.source,
        tentative_animal_id=best.animal_id,
        tentative_probability=best.probability,
    )


def _replay_decisions(evidence: Sequence[Evidence]) -> tuple[Evidence | None, set[int | None]]:
    """Return the latest manual name or dismissal that stands, and the excluded animal ids."""
    manual = [claim for claim in evidence if claim.source == IdentitySource.MANUAL]
    decision, excluded_ids = None, set[int | None]()
    for claim in sorted(manual, key=lambda claim: claim.decision_id or 0):
        if claim.kind == ClaimKind.EXCLUDED:
            excluded_ids.add(claim.animal_id)
            if decision and claim.animal_id and decision.animal_id == claim.animal_id:
                decision = None
        elif claim.kind == ClaimKind.DISMISSED or claim.animal_id:
            decision = claim
    return decision, excluded_ids


def _accept_claim(claim: Evidence, accepted: Sequence[Evidence]) -> Identity:
    similarities = [
        other.similarity
        for other in accepted
        if other.animal_id == claim.animal_id and other.similarity is not None
    ]
    return Identity(
        claim.animal_id, claim.source, claim.probability, max(similarities, default=None)
    )


def _is_opposed(best: Evidence, claim: Evidence) -> bool:
    """Whether `claim` is a read or a link to another animal that is more probable than `best`."""
    probability = claim.probability or 0
    return (
        claim.source != IdentitySource.APPEARANCE
        and claim.animal_id != best.animal_id
        and probability >= _MIN_OPPOSING_PROBABILITY
        and probability > (best.probability or 0)
    )


def _get_confidence(claim: Evidence) -> tuple[float, float, int, str]:
    """Return a sort key. The animal id and the source only break exact ties."""
    return claim.probability or 0, claim.similarity or 0, claim.animal_id or 0, claim.source


def _get_strength(identity: Identity) -> tuple[bool, float]:
    return identity.identity_source in CONFIRMING_SOURCES, identity.similarity or 0


def _group_overlapping(sightings: Sequence[SightingEvidence]) -> Iterator[list[SightingEvidence]]:
    """Split `sightings` at every time that none of them covers."""
    first, *rest = sorted(sightings, key=attrgetter("start"))
    group, end = [first], first.end
    for sighting in rest:
        if sighting.start > end:
            yield group
            group = []
        group.append(sighting)
        end = max(end, sighting.end)
    yield group


def _is_conflict(
    first: SightingEvidence, second: SightingEvidence, separate_streams: Collection[tuple[int, int]]
) -> bool:
    streams = first.stream_id, second.stream_id
    return (
        first is not second
        and min(first.end - second.start, second.end - first.start) >= SIMULTANEOUS_OVERLAP
        and (
            streams[0] == streams[1]
            or streams in separate_streams
            or streams[::-1] in separate_streams
        )
    )
