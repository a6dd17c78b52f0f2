"""Sources of crystals: tables, shapes, images and random sampling."""
