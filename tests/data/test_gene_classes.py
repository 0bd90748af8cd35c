from spatialmodel.data.gene_classes import technical_class

EXPECTED = {
    "mitochondrial": "MT-CO1 mt-Nd4 MT.ND4 MTCO1P12 MTRNR2L8 CYTB ND4",
    "ribosomal RNA": "RNA5.8SN5 Rn45s RN7SL2 FP671120.3 Gm42418",
    "nuclear RNA": "Malat1 NEAT1",
    "pseudogene": "FTH1P10 Fth1-ps2 AC099560.2 RP11-34P13.7",
    "": "FTH1 MT2A MTOR MTA1 RPL13A COX4I1 CYB5A TP53 SPP1 MMP9 AQP4 PLP1 RNASE1 HBB MIR205HG",
}


def test_classes_and_their_look_alikes():
    genes = " ".join(EXPECTED.values()).split()
    expected = [label for label, names in EXPECTED.items() for _ in names.split()]
    assert technical_class(genes).tolist() == expected
