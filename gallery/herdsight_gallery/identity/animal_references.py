"""Maps the animal ids and eids that evidence holds to the animals of today."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from herdsight_gallery.db.tables import AnimalMergeRow, AnimalRow, FormerEidRow


class MergeMap:
    """Follows the standing merges, from a merged animal's id to the id that was kept."""

    def __init__(self, session: Session) -> None:
        query = select(AnimalMergeRow.animal_id, AnimalMergeRow.into_id)
        self._targets = dict(session.execute(query).all())

    def get_canonical_id(self, animal_id: int) -> int:
        while animal_id in self._targets:
            animal_id = self._targets[animal_id]
        return animal_id

    def find_aliases(self, animal_ids: Collection[int]) -> set[int]:
        """Return `animal_ids` with the ids of all animals that were merged into them."""
        aliases = set(animal_ids)
        while added := {key for key, into in self._targets.items() if into in aliases} - aliases:
            aliases |= added
        return aliases


class AnimalReferences(MergeMap):
    """Resolves references to `animal_ids` and `eids`. `deleted_ids` count as deleted already."""

    def __init__(
        self,
        session: Session,
        animal_ids: Collection[int],
        eids: Collection[str],
        deleted_ids: Collection[int] = (),
    ) -> None:
        super().__init__(session)
        self._former_holders = defaultdict[str, list[tuple[datetime, int]]](list)
        referenced_ids = set(animal_ids)
        if eids:
            former = select(FormerEidRow).where(FormerEidRow.eid.in_(eids))
            for row in session.scalars(former.order_by(FormerEidRow.worn_until)):
                self._former_holders[row.eid].append((row.worn_until, row.animal_id))
                referenced_ids.add(row.animal_id)
        canonical_ids = {self.get_canonical_id(animal_id) for animal_id in referenced_ids}
        query = select(AnimalRow.id, AnimalRow.eid).where(
            AnimalRow.id.in_(canonical_ids) | AnimalRow.eid.in_(eids)
        )
        rows = [row for row in session.execute(query) if row.id not in deleted_ids]
        self._existing_ids = {row.id for row in rows}
        self._holders = {row.eid: row.id for row in rows}

    def resolve_reference(
        self, animal_id: int | None, eid: str | None, time: datetime
    ) -> int | None:
        """Return the current id of `animal_id`, or of the animal that wore `eid` at `time`."""
        if eid:
            former_ids = (key for until, key in self._former_holders[eid] if time <= until)
            animal_id = next(former_ids, self._holders.get(eid))
        canonical_id = self.get_canonical_id(animal_id) if animal_id else None
        return canonical_id if canonical_id in self._existing_ids else None
