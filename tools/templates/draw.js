// Builds a graph of graphs.py in the real frontend, and gives it back as the frontend saves it.
async ({ layout, uuids }) => {
    const GAP = 24, PADDING = 14, HEADING = 50, TITLE = LiteGraph.NODE_TITLE_HEIGHT;
    const nodesOf = (box) => (box.items ? box.items.flatMap(nodesOf) : [box]);

    function subgraphOf({ name, description, inputs, result, layout }) {
        const [inputNode, outputNode] = [-10, -20].map((id) => ({ id, bounding: [0, 0, 120, 60] }));
        const empty = { inputs: [], outputs: [], widgets: [], nodes: [], groups: [], links: [], config: {} };
        const data = { ...empty, id: uuids.pop(), name, description, category: "DGPST", inputNode, outputNode };
        const graph = app.rootGraph.createSubgraph({ ...data, version: 1, revision: 0, state: app.rootGraph.state });
        graph.configure(data);
        const made = add(graph, layout);
        for (const name of inputs) {
            const users = nodesOf(layout).flatMap(({ key, inputs }) =>
                made[key].inputs.filter((slot) => inputs[slot.name]?.name === name).map((slot) => [slot, made[key]]),
            );
            // The first decides the input's type and widget.
            users.sort(([one], [other]) => !one.widget - !other.widget);
            const input = Object.assign(graph.addInput(name, users[0][0].type), { id: uuids.pop() });
            for (const user of users) input.connect(...user);
        }
        const output = Object.assign(graph.addOutput("IMAGE", "IMAGE"), { id: uuids.pop() });
        output.connect(made[result.node].outputs[result.slot], made[result.node]);
        const [width, height] = place(graph, made, layout, 0, 0);
        graph.inputNode.pos = [-260, height / 2 - 250];
        graph.outputNode.pos = [width + 60, height * 0.7];
        for (const side of [graph.inputNode, graph.outputNode]) side.arrange();
        return graph;
    }

    function add(graph, layout) {
        const made = {};
        for (const { key, kind, title, properties } of nodesOf(layout)) {
            const node = (made[key] = LiteGraph.createNode(kind.name ? subgraphOf(kind).id : kind));
            graph.add(node);
            if (title) node.title = title;
            Object.assign(node.properties, properties);
        }
        for (const { key, inputs } of nodesOf(layout))
            for (const [name, value] of Object.entries(inputs)) {
                const node = made[key];
                if (value.slot !== undefined) {
                    if (!made[value.node].connect(value.slot, node, name)) throw Error(`${node.title}: ${name}`);
                } else if (!value.name) node.widgets.find((widget) => widget.name === name).value = value;
            }
        return made;
    }

    function place(graph, made, box, left, top) {
        if (!box.items) {
            const node = made[box.key];
            node.size = [box.size[0], Math.max(box.size[1], node.computeSize()[1])];
            node.pos = [left, top + TITLE];
            return [node.size[0], node.size[1] + TITLE];
        }
        const [side, above] = box.heading ? [PADDING, HEADING] : [0, 0], along = box.across ? 0 : 1, size = [0, 0];
        for (const item of box.items) {
            const corner = [left + side, top + above];
            corner[along] += size[along];
            const taken = place(graph, made, item, ...corner);
            size[along] += taken[along] + GAP;
            size[1 - along] = Math.max(size[1 - along], taken[1 - along]);
        }
        size[along] -= GAP;
        const whole = [size[0] + 2 * side, size[1] + above + side];
        if (box.heading) {
            const group = new LiteGraph.LGraphGroup(box.heading);
            graph.add(group);
            Object.assign(group, { pos: [left, top], size: whole, color: "#3f789e" });
        }
        return whole;
    }

    await app.loadGraphData({ version: 0.4, last_node_id: 0, last_link_id: 0, nodes: [], links: [] });
    const [width, height] = place(app.rootGraph, add(app.rootGraph, layout), layout, 0, 0);
    const scale = Math.round(100 * Math.min(1, 1750 / width, 880 / height)) / 100;
    const ds = { scale, offset: [Math.round(90 / scale), Math.round(110 / scale)] };
    return JSON.parse(JSON.stringify({ ...app.rootGraph.serialize(), id: uuids.pop(), extra: { ds } }));
}
