<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
{# Word wraps the text itself, within the layout's columns. Lengths are in twips, of which a point has 20. #}
{% macro run(text) %}
<w:r><w:rPr><w:rFonts w:ascii="Times New Roman" w:hAnsi="Times New Roman"/><w:sz w:val="20"/></w:rPr><w:t xml:space="preserve">{{ text }}</w:t></w:r>
{%- endmacro %}
{% macro paragraph(text, side="left", before=0) %}
<w:p><w:pPr><w:spacing w:before="{{ before }}" w:after="20" w:line="240" w:lineRule="auto"/><w:jc w:val="{{ side }}"/></w:pPr>{{ run(text) }}</w:p>
{%- endmacro %}
{% macro rule(edge, eighths) %}
<w:{{ edge }} w:val="single" w:sz="{{ eighths }}" w:space="0" w:color="auto"/>
{%- endmacro %}
{% macro body_cell(column, cell) %}
{% set figure = cell.figure ~ cell.padding | blanks %}
{% if column.arrangement == "beside" %}
<w:tc>{{ paragraph(figure, "right") }}</w:tc><w:tc>{{ paragraph(cell.rest) }}</w:tc>
{% elif cell.figure %}
<w:tc>{{ paragraph(figure, "right") }}{% for line in cell.lines %}{{ paragraph(line, "right") }}{% endfor %}</w:tc>
{% else %}
<w:tc>{{ paragraph(cell.rest, sides[column.arrangement]) }}</w:tc>
{% endif %}
{% endmacro %}
{% set sides = {"text": "left", "right": "right", "beside": "center"} %}
<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body>
<w:p><w:pPr><w:keepNext/><w:spacing w:after="120"/></w:pPr>{{ run("Table ") }}<w:fldSimple w:instr=" SEQ Table \* ARABIC ">{{ run("1") }}</w:fldSimple>{{ run(": " ~ layout.caption) }}</w:p>
{% for block in layout.blocks %}
<w:tbl>
<w:tblPr>
<w:tblW w:w="0" w:type="auto"/>
<w:tblBorders>{{ rule("top", 8) }}{{ rule("bottom", 8) }}</w:tblBorders>
<w:tblLayout w:type="fixed"/>
<w:tblCellMar><w:left w:w="50" w:type="dxa"/><w:right w:w="50" w:type="dxa"/></w:tblCellMar>
</w:tblPr>
<w:tblGrid>
{% for column in block %}
{% if column.arrangement == "beside" %}
<w:gridCol w:w="{{ (column.figure_width + gap) | twips }}"/><w:gridCol w:w="{{ (column.width - column.figure_width) | twips }}"/>
{% else %}
<w:gridCol w:w="{{ (column.width + gap) | twips }}"/>
{% endif %}
{% endfor %}
</w:tblGrid>
<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>
{% for column in block %}
<w:tc><w:tcPr>{% if column.arrangement == "beside" %}<w:gridSpan w:val="2"/>{% endif %}<w:tcBorders>{{ rule("bottom", 4) }}</w:tcBorders><w:vAlign w:val="bottom"/></w:tcPr>{{ paragraph(column.heading, sides[column.arrangement]) }}</w:tc>
{% endfor %}
</w:tr>
{% for index in range(block[0].cells | length) %}
<w:tr><w:trPr><w:cantSplit/></w:trPr>{% for column in block %}{{ body_cell(column, column.cells[index]) }}{% endfor %}</w:tr>
{% endfor %}
</w:tbl>
{% if not loop.last or not layout.notes %}{{ paragraph("") }}{% endif %}
{% endfor %}
{% for note in layout.notes %}
{{ paragraph(note, before=60) }}
{% endfor %}
<w:sectPr><w:pgSz w:w="11906" w:h="16838"/><w:pgMar w:top="1417" w:right="1417" w:bottom="1417" w:left="1417" w:header="708" w:footer="708" w:gutter="0"/></w:sectPr>
</w:body>
</w:document>
