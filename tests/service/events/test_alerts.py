from herdsight.events.alerts import AlertMonitor


def test_a_missing_animal_alert_clears_on_deletion(app_context):
    registry = app_context.registry
    cow = registry.photos.enroll_photos("1", []).animal.id
    registry.outbox.set_alert("cow_missing", cow, True, None)
    registry.photos.delete_animal(cow)
    AlertMonitor(app_context.registry, None, 60).check_cows()
    assert registry.outbox.list_alerts("cow_missing") == set()
