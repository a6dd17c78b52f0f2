"""Figures of results. Each function takes a dataclass and returns a matplotlib `Figure`."""

import base64
import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def encode_figure(figure: Figure, image_format: str = "png", dpi: int = 150) -> bytes:
    """Return the content of an image file.

    :param figure: The Matplotlib figure to render.
    :param image_format: "png", "pdf" or "svg".
    :param dpi: The resolution of raster images, in pixels per inch.
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, dpi=dpi)
    return buffer.getvalue()


def encode_data_uri(figure: Figure, image_format: str = "png") -> str:
    """Return a figure as the `src` of an HTML image, in the format "png" or "svg"."""
    media_type = "image/svg+xml" if image_format == "svg" else f"image/{image_format}"
    return f"data:{media_type};base64,{base64.b64encode(encode_figure(figure, image_format, 110)).decode()}"
