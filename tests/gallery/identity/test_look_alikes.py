"""Made-up cows, of whom two have nearly the same coat."""

from sqlalchemy import update

from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SightingRow
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.identity.look_alikes import find_look_alike_sightings
from tests.support.embeddings import SyntheticHerd
from tests.support.sightings import add_sightings, create_embedding_cache, format_eid


def test_a_look_alike_cluster_awaits_review_and_a_genuine_one_does_not(registry):
    farm = SyntheticHerd(2, days=0)
    farm.coats[1] = 0.4 * farm.coats[0] + 0.9 * farm.coats[1]
    farm.coats *= 3
    lane, yard = (registry.streams.save_camera(Camera(name)) for name in ("lane", "yard"))
    registry.reads.add_animals([format_eid(0)])
    (animal,) = registry.animals.get_labels()

    def visits(stream, cow, cluster_id=None):
        ids = add_sightings(registry, farm, [(stream, cow, t, t + 5) for t in (0, 60, 120)])
        with registry.database.begin_write() as session:
            session.execute(
                update(SightingRow).where(SightingRow.id.in_(ids)).values(cluster_id=cluster_id)
            )
        return ids

    registry.decisions.name_sightings(visits(lane, 0), AnimalSelector(id=animal), [])
    genuine, look_alike = visits(lane, 0, cluster_id=1), visits(lane, 1, cluster_id=2)
    elsewhere = visits(yard, 1, cluster_id=3)  # from another angle, she may look as different
    claims = dict.fromkeys(genuine + look_alike + elsewhere, animal)
    assert find_look_alike_sightings(
        registry.database, create_embedding_cache(registry, farm), claims
    ) == set(look_alike)
