class GalleryError(Exception):
    """The message names the cause, in words for the user."""


class NotFoundError(GalleryError):
    pass


class ConflictError(GalleryError):
    pass


class InvalidValueError(GalleryError):
    pass
