// Fill in an XForm with JavaRosa, once for each row of a table whose header has the names of the fields.
// Print the fields that were shown, a bar, and the values of the results that are named as arguments.
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import org.javarosa.core.model.*;
import org.javarosa.core.model.data.*;
import org.javarosa.core.model.instance.*;
import org.javarosa.form.api.*;
import org.javarosa.xform.util.XFormUtils;

public class Fill {
  public static void main(String[] arguments) throws Exception {
    new org.javarosa.model.xform.XFormsModule().registerModule();
    List<String> lines = Files.readAllLines(Path.of(arguments[1]));
    List<String> names = List.of(lines.get(0).split("\t"));
    FormDef form = XFormUtils.getFormFromInputStream(new FileInputStream(arguments[0]));
    FormInstance blank = form.getMainInstance();
    try (PrintStream out = new PrintStream(arguments[2], StandardCharsets.UTF_8)) {
      for (String line : lines.subList(1, lines.size())) {
        String[] cells = line.split("\t", -1);
        form.setInstance(blank.clone());
        form.initialize(true, new InstanceInitializationFactory());
        FormEntryController entry = new FormEntryController(new FormEntryModel(form));
        while (entry.stepToNextEvent() != FormEntryController.EVENT_END_OF_FORM) {
          FormEntryPrompt prompt = entry.getModel().getQuestionPrompt();
          String name = prompt.getIndex().getReference().getNameLast();
          if (prompt.isReadOnly()) continue;
          out.print(name + "\t");
          String text = cells[names.indexOf(name)];
          IAnswerData answer = null;
          if (prompt.getControlType() == Constants.CONTROL_SELECT_ONE) {
            for (SelectChoice choice : prompt.getSelectChoices())
              if (choice.getValue().equals(text)) answer = new SelectOneData(choice.selection());
          } else if (!text.isEmpty()) answer = new DecimalData(Double.parseDouble(text));
          if ((answer == null) != text.isEmpty() || entry.answerQuestion(answer, true) != FormEntryController.ANSWER_OK)
            throw new Error(name + " refuses " + text);
        }
        out.print("|");
        for (String name : List.of(arguments).subList(3, arguments.length)) {
          IAnswerData result = form.getMainInstance().getRoot().getChild(name, 0).getValue();
          out.print("\t" + (result == null ? "" : result.getDisplayText()));
        }
        out.println();
      }
    }
  }
}
