"""The RTSP paths of common vendors' cameras and recorders."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    name: str
    main_path: str  # `{}` is the channel number
    sub_path: str
    realm: str = ""  # identifies the vendor in its authentication challenge

    @property
    def has_channels(self) -> bool:
        return "{" in self.main_path


VENDORS = (
    Vendor("Hikvision", "/Streaming/Channels/{}01", "/Streaming/Channels/{}02", "ip camera("),
    Vendor(
        "Dahua",
        "/cam/realmonitor?channel={}&subtype=0",
        "/cam/realmonitor?channel={}&subtype=1",
        "login to",
    ),
    Vendor("Reolink", "/h264Preview_{:02}_main", "/h264Preview_{:02}_sub", "bc streaming"),
    Vendor("Reolink", "/Preview_{:02}_main", "/Preview_{:02}_sub", "bc streaming"),
    Vendor(
        "Axis",
        "/axis-media/media.amp?camera={}",
        "/axis-media/media.amp?camera={}&resolution=640x360",
        "axis",
    ),
    Vendor("Tapo", "/stream1", "/stream2", "tp-link"),
    Vendor("UniFi", "/s0", "/s2"),
)
