from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from herdsight.app.settings import load_settings
from herdsight.cli import options


def demo(
    host: options.Host = None,
    port: options.Port = None,
    detector: options.Detector = None,
    device: options.Device = None,
) -> None:
    """Run the service on a generated farm that enrolls itself, in a temporary data folder."""
    with TemporaryDirectory(prefix="herdsight-demo-") as directory:
        settings = load_settings(
            data=Path(directory), host=host, port=port, detector=detector, device=device
        )
        settings = settings.model_copy(update={"database": None, "storage": None})
        from herdsight import server
        from herdsight.app.container import AppContext
        from herdsight.demo.parlor import DemoParlor
        from herdsight.demo.pen import DemoPen

        with closing(AppContext(settings)) as context:
            parlor, pen = DemoParlor(context), DemoPen(context)
            parlor.simulate_milkings()
            pen.simulate_fortnight()
            server.serve(context, [parlor.start_cameras, pen.start_camera])
