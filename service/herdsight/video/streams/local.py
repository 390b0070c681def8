"""The streams of a single-process deployment."""

from herdsight.app.container import AppContext
from herdsight.video.streams.runner import StreamRunner
from herdsight.video.streams.status import Stream


class LocalStreams:
    def __init__(self, context: AppContext) -> None:
        self.running: dict[int, Stream] = {}
        self._context = context
        context.registry.sighting_reports.close_sightings()
        self.sync_with_registry()

    def sync_with_registry(self) -> None:
        cameras = self._context.registry.streams.list_cameras()
        for stream_id in self.running.keys() - cameras.keys():
            (removed := self.running.pop(stream_id)).stop()
            removed.join()
        for stream_id, camera in cameras.items():
            if stream_id in self.running:
                self.running[stream_id].update_camera(camera)
            else:
                self.running[stream_id] = StreamRunner(self._context, stream_id, camera)

    def stop(self) -> None:
        """Finish the ongoing sightings and disconnect the listeners."""
        streams = list(self.running.values())
        for stream in streams:
            stream.stop()
        for stream in streams:
            stream.join()
