import pandas as pd

from spatialmodel.data.cell_markers import built_in_types, find_markers
from spatialmodel.data.gene_matching import gene_labels


def test_every_type_has_distinct_markers():
    types = built_in_types()
    assert len(types) >= 40
    for name, cell_type in types.items():
        assert len({gene.upper() for gene in cell_type.markers}) == len(cell_type.markers) >= 5, name
    assert types["Astrocytes"].organs == ("brain",)
    assert "PTPRC" in types["T cells"].lineage_genes


def test_markers_are_found_in_mouse_and_through_symbols():
    var = pd.DataFrame(
        {"feature_name": ["Actb", "Lyz2", "Cd3e"]}, [f"ENSMUSG0000000000{i}" for i in range(3)]
    )
    markers = {"T": ["CD3D", "CD3E"], "myeloid": ["Cd3e", "LYZ", "Lyz2"], "none": ["ALB"]}
    found = find_markers(markers, gene_labels(var))
    assert {name: list(at) for name, at in found.items()} == {"T": [2], "myeloid": [2, 1], "none": []}
